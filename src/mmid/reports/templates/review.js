// Renders a person's section when it is expanded, so that hundreds load quickly, and collects the user's overrides.
const REQUIRED_COLUMNS = ["item", "decision", "person", "file"];
const OPTIONAL_COLUMNS = ["path", "start", "end"];

const navigationBar = document.querySelector("nav");
const sections = [...document.querySelectorAll("details[data-person]")];
let overrides = JSON.parse(navigationBar.dataset.overrides);
let hasUnsavedChanges = false;

function updateOverrideCount() {
  navigationBar.querySelector("span").textContent = overrides.length;
}

function addOverrideMenu(figure, person) {
  const { item, nearest } = figure.dataset;
  // Rejecting a relabeled item replaces the override that relabeled it, so it must name the label in the input.
  const relabeling = overrides.find((row) => row.item === item && row.person === person && row.originalPerson);
  const originalPerson = relabeling?.originalPerson ?? person;
  const choices = [
    { label: "–" },
    { label: "keep", decision: "keep", person },
    { label: "reject", decision: "reject", person: originalPerson },
  ];
  if (nearest) choices.push({ label: `relabel as ${nearest}`, decision: "keep", person: nearest });
  const matchesFigure = (row) =>
    row.item === item && (row.decision === "keep" || [person, originalPerson, ""].includes(row.person));

  const menu = document.createElement("select");
  menu.ariaLabel = "Override";
  menu.append(...choices.map((choice) => new Option(choice.label)));
  const existingOverride = overrides.find(matchesFigure);
  menu.selectedIndex = choices.findIndex((choice) => choice.decision === existingOverride?.decision);
  figure.classList.toggle("overridden", Boolean(existingOverride));
  menu.onchange = () => {
    const choice = choices[menu.selectedIndex];
    overrides = overrides.filter((row) => !matchesFigure(row));
    if (choice.decision) overrides.push({ item, decision: choice.decision, person: choice.person, file: figure.title });
    figure.classList.toggle("overridden", Boolean(choice.decision));
    hasUnsavedChanges = true;
    updateOverrideCount();
  };
  figure.append(menu);
}

function renderSection(section) {
  const template = section.querySelector("template");
  template?.replaceWith(template.content);
  for (const figure of section.querySelectorAll("figure[data-item]:not(:has(select))")) {
    addOverrideMenu(figure, section.dataset.person);
  }
}

function formatCsvCell(text = "") {
  const escapedText = /^'*[=+\-@\t\r]/.test(text) ? `'${text}` : text; // or a spreadsheet evaluates it as a formula
  return `"${escapedText.replaceAll('"', '""')}"`;
}

function saveOverrides() {
  const columns = [...REQUIRED_COLUMNS, ...OPTIONAL_COLUMNS.filter((column) => overrides.some((row) => row[column]))];
  const lines = [columns, ...overrides.map((row) => columns.map((column) => formatCsvCell(row[column])))];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\n"), "\n"], { type: "text/csv" }));
  link.download = "overrides.csv";
  link.click();
  hasUnsavedChanges = false;
}

function filterSections(query) {
  for (const section of sections) {
    section.hidden = !section.querySelector("b").textContent.toLowerCase().includes(query.toLowerCase());
  }
}

navigationBar.querySelector("button").onclick = saveOverrides;
navigationBar.querySelector("input").oninput = (event) => filterSections(event.target.value);
for (const section of sections) {
  section.ontoggle = () => renderSection(section);
  if (section.open) renderSection(section);
}
addEventListener("beforeunload", (event) => {
  if (hasUnsavedChanges) event.preventDefault();
});
updateOverrideCount();
