# install-toolchain.py TOOL PREFIX VERSION...: installs the first of these versions that conda-forge has.
import asyncio, os, re, shutil, subprocess, sys
from pathlib import Path

# py-rattler, for x86-64 and arm64.
CLIENT = """py-rattler==0.30.0 \
  --hash=sha256:01f325df4a174af9f7ebdc286f2c8dcda71f9719d2c3a96c8d6768aa76714a6d \
  --hash=sha256:30b3a85d4b722cf4337834ccc6d614484de10ae95cb84e00582531f09147ed0a"""
PACKAGES = {"node": "nodejs", "java": "openjdk"}
# The image's compilers are used, since they see the image's libraries.
COMPILERS = re.compile(r"(gcc|gxx|gfortran|binutils)(_impl)?_linux-|sysroot_|kernel-headers_|lib(gcc|stdcxx)-devel_")

tool, prefix, *versions = sys.argv[1:]
prefix, package = Path(prefix), PACKAGES.get(tool, tool)

Path("/tmp/client.txt").write_text(CLIENT)
pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
if subprocess.run([*pip, "--target=/tmp/client", "--requirement=/tmp/client.txt"]).returncode:
    sys.exit("py-rattler, which installs toolchains, could not be fetched with pip.")
sys.path.insert(0, "/tmp/client")
import rattler
from rattler.exceptions import SolverError


async def solve(channel, gateway):
    for version in versions:
        specs = [f"{package} {version}", *(["pip"] if tool == "python" else [])]
        try:
            return await rattler.solve([channel], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
        except SolverError:
            print(f"conda-forge has no {package} {version} for this host.", flush=True)
    sys.exit(1)


async def install():
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = rattler.Channel("conda-forge", rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else None)
    downloads = prefix / ".downloads"
    records = await solve(channel, rattler.Gateway(downloads))
    [main] = [record for record in records if record.name.normalized == package]
    # Maven runs on the project's own JDK.
    wanted = [main] if tool == "maven" else [record for record in records if not COMPILERS.match(record.name.normalized)]
    print(f"Downloading {package} {main.version}.", flush=True)
    await rattler.install(wanted, prefix, cache_dir=downloads, execute_link_scripts=False, show_progress=False)
    shutil.rmtree(downloads)
    return main.version


def link_commands():
    """Only the tool's own commands go on PATH, and not those of the libraries that came with it."""
    (prefix / "commands").mkdir()
    for meta in (prefix / "conda-meta").glob("*.json"):
        record = rattler.PrefixRecord.from_path(meta)
        if record.name.normalized in (package, "pip"):
            for file in map(Path, record.files):
                if file.parent == Path("bin"):
                    (prefix / "commands" / file.name).symlink_to(".." / file)


installed = asyncio.run(install())
link_commands()
print(f"[agentbox] installed {installed}", flush=True)
