"""Prints the command reference, docs/commands.md, from the commands' configs."""

from dataclasses import MISSING

from mmid.commands import COMMANDS, load_command
from mmid.commands.common.options import format_flag, list_config_fields


def format_option_row(field):
    option = field.option
    if option.is_argument:
        name = option.metavar or field.name.upper()
    else:
        name = f"{', '.join([format_flag(field.name), *option.aliases])} {option.metavar or ''}".strip()
    if field.default is MISSING:
        default = "" if field.name == "inputs" else "required"
    else:
        default = option.default_text or ("" if field.default is None or field.default is False else field.default)
    choices = f" One of {', '.join(option.choices)}." if option.choices else ""
    return f"| `{name}` | {default} | {option.help}{choices} |"


def format_reference():
    lines = ["# Commands", "", "Generated from the commands' options by `make generated`."]
    lines += ["Every command also takes `--quiet` or `-q`, which prints only errors."]
    for name in COMMANDS:
        command = load_command(name)
        lines += ["", f"## mmid {name}", "", command.summary, "", f"Example: `{command.example}`"]
        if config_fields := list_config_fields(command.config_type):
            lines += ["", "| Option | Default | Meaning |", "| --- | --- | --- |"]
            lines += map(format_option_row, config_fields)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(format_reference(), end="")
