"""The manual's examples run, its reference is current, and the package works outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import typer

from command_reference import format_reference
from mmid.cli.app import create_app
from mmid.commands import COMMANDS
from support.cli import PROJECT_ROOT
from support.tables import read_rows

PAGES = [*sorted(PROJECT_ROOT.glob("*.md")), *sorted((PROJECT_ROOT / "docs").glob("*.md"))]


def test_command_reference_is_current():
    assert (PROJECT_ROOT / "docs/commands.md").read_text() == format_reference(), "run `make generated`"


def test_every_example_parses_and_every_command_has_one():
    root_command = typer.main.get_command(create_app())
    examples = [
        line for page in PAGES for line in re.findall(r"(?m)(?:^|\| |Example: `)mmid ([^`|#\n]*)", page.read_text())
    ]
    for name in COMMANDS:
        command = root_command
        for word in name.split():
            command = command.commands[word]
        arguments = [example.removeprefix(name) for example in examples if f"{example} ".startswith(f"{name} ")]
        assert arguments, name
        for text in arguments:
            command.make_context(name, shlex.split(text))


def test_links_resolve():
    for page in PAGES:
        for file_name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file_name if file_name else page
            assert target.exists(), (page.name, file_name)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, anchor)


def test_architecture_page_matches_layers_and_modules():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())
    layers = [
        name for layer in project["tool"]["importlinter"]["contracts"][0]["layers"] for name in layer.split(" | ")
    ]
    page = (PROJECT_ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"(?m)^\| `(\w+)(?:/|\.py)` \|", page) == layers
    for module_path, symbol in re.findall(r"`(\w+/[\w/]+\.py)`(?:: `(\w+)`)?", page):
        assert symbol in (PROJECT_ROOT / "src/mmid" / module_path).read_text(), module_path


@pytest.mark.parametrize("member_count", [4, pytest.param(8, marks=pytest.mark.slow)])
def test_demo_falls_back_when_hub_refuses(mock_hub, pipeline_outputs, member_count):
    if member_count == 4:  # otherwise the demo generates its own site, with 8 members
        shutil.copytree(pipeline_outputs / "raw", "demo/site")
    environment = {name: value for name, value in os.environ.items() if not name.endswith(("_MODEL", "_DETECTOR"))}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    stdout = subprocess.run(
        ["bash", PROJECT_ROOT / "examples/demo.sh"], env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert len(mock_hub.requested_paths) == 1
    assert "could not be downloaded" in stdout
    assert float(re.search(rf"^av,all,{2 * member_count},([\d.]+)", stdout, re.MULTILINE)[1]) >= 0.85
    assert Path(stdout.split()[-1]).is_file()


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed_package_runs_readme_pipeline(pipeline_outputs, mock_site, origin):
    """Only mmid is installed; its dependencies come from this environment."""
    if origin == "wheel":
        build_arguments = ["-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
        subprocess.run([sys.executable, *build_arguments], cwd=PROJECT_ROOT, check=True)
    source = next(Path().glob("*.whl")) if origin == "wheel" else f"git+{PROJECT_ROOT.as_uri()}"
    pip_options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "installed"]
    subprocess.run([sys.executable, "-m", "pip", "install", *pip_options, source], check=True)
    assert Path("installed/mmid/py.typed").exists()
    assert list(Path("installed").glob("mmid-*/licenses/LICENSE"))

    site_directory = pipeline_outputs / "raw"
    for path in filter(Path.is_file, site_directory.rglob("*")):
        mock_site.files["/" + path.relative_to(site_directory).as_posix().removesuffix("index.html")] = (
            path.read_bytes()
        )
    shutil.copy(next(site_directory.glob("*.mp4")), "tonight.mp4")
    shell_blocks = re.findall(r"(?s)```sh\n(.*?)```", (PROJECT_ROOT / "README.md").read_text())
    pipeline = next(block for block in shell_blocks if "mmid crawl" in block)
    pipeline = pipeline.replace("riksdag", f"riksdag --base-url {mock_site.url} --delay 0")
    python_example = re.search(r"(?s)```python\n(.*?)```", (PROJECT_ROOT / "docs/python.md").read_text())[1]
    # Without the site module, the path file of the editable install is not read.
    python = f"{shlex.quote(sys.executable)} -S"
    python_path = f"{Path('installed').resolve()}{os.pathsep}{sysconfig.get_path('purelib')}"
    script = f'mmid() {{ {python} -m mmid "$@"; }}\n{pipeline}{python} -c {shlex.quote(python_example)}\n'
    subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PYTHONPATH": python_path}, check=True, capture_output=True
    )
    assert float(read_rows("report/metrics.csv")[-1]["accuracy"]) >= 0.85
    assert {row["person"] for row in read_rows("who/index.csv")} == {"001", "002", "003", "004"}
