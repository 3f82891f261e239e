# Run in the workspace after a set-up. Installs again, as editable, each package that was copied from one of its folders.
import json, os, subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

workspace = Path.cwd()


def environments():
    for folder, folders, files in os.walk(workspace):
        is_venv = "pyvenv.cfg" in files
        folders[:] = [] if is_venv else [name for name in folders if name not in (".git", "node_modules")]
        if is_venv:
            yield Path(folder)


def source_of(info):
    try:
        origin = json.loads((info / "direct_url.json").read_text())
        # Compiled code would be built a second time, and would still not follow an edit.
        if origin["dir_info"].get("editable") or ".so," in (info / "RECORD").read_text():
            return None
        source = Path(unquote(urlparse(origin["url"]).path), origin.get("subdirectory", "")).resolve()
    except (OSError, ValueError, KeyError):
        return None
    return source if workspace in (source, *source.parents) else None


def installer(venv):
    python = venv / "bin/python"
    if (venv / "bin/pip").exists():
        return [python, "-m", "pip", "install"]
    if "\nuv = " in (venv / "pyvenv.cfg").read_text():
        return ["uv", "pip", "install", "--python", python, "--reinstall"]
    return ["python3", "-m", "pip", "--python", python, "install"]


for venv in environments():
    for source in filter(None, [source_of(info) for info in venv.glob("lib/*/site-packages/*.dist-info")]):
        # A build backend that cannot do it leaves the copy, which is better than no dependencies at all.
        subprocess.run([*installer(venv), "--no-deps", "--editable", source])
