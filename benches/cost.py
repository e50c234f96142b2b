"""What depending on us costs: crates, the CPU of a cold release build, and the stripped binary.

usage: cost.py TARGET_FOLDER [NAME...]    Each program is built in an empty folder below the first.
"""

import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benches" / "peers"
LEAVES = ("providers", "memory", "skills", "tools", "core")


@dataclass
class Build:
    title: str
    manifest: Path
    binary: str


def leaf(name: str, folder: Path) -> Build:
    """A package whose program is `peers/leaves/NAME.rs`."""
    defaults = "false" if name == "core" else "true"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "Cargo.lock", folder)
    (folder / "Cargo.toml").write_text(f"""
        package = {{ name = "leaf", edition = "2024" }}
        bin = [{{ name = "leaf", path = "{PEERS}/leaves/{name}.rs" }}]
        workspace = {{}}
        profile.release.strip = true
        [dependencies]
        hermes-{name} = {{ path = "{ROOT}/hermes-{name}", default-features = {defaults} }}
        hermes-types.path = "{ROOT}/hermes-types"
        tokio = {{ version = "1", features = ["macros", "rt"] }}
    """)
    note = ", no default features" if name == "core" else ""
    return Build(f"`hermes-{name}`{note}", folder / "Cargo.toml", "leaf")


def cargo(build: Build, *arguments: str) -> str:
    command = ["cargo", *arguments, "--quiet", "--manifest-path", str(build.manifest)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(build: Build, target: Path) -> str:
    tree = cargo(build, "tree", "--edges=normal,build", "--prefix=none").splitlines()
    crates = {tuple(line.split()[:2]) for line in tree}
    start = children_cpu()
    cargo(build, "build", "--release", "--target-dir", str(target))
    minutes = (children_cpu() - start) / 60
    megabytes = (target / "release" / build.binary).stat().st_size / 1e6
    return f"| {build.title} | {len(crates) - 1} | {minutes:.1f} | {megabytes:.1f} |"


def main() -> None:
    shutil.copy(ROOT / "Cargo.lock", PEERS / "hermes")
    others = {
        "default": Build(
            "`hermes-core`", PEERS / "hermes" / "Cargo.toml", "hermes-turn"
        ),
        "rig": Build("rig", PEERS / "rig" / "Cargo.toml", "rig-turn"),
        "cli": Build(
            "The `hermes` command", ROOT / "hermes-cli" / "Cargo.toml", "hermes"
        ),
    }
    print("| | Crates | Cold build, CPU minutes | Binary, MB |\n|---|---|---|---|")
    for name in sys.argv[2:] or [*LEAVES, *others]:
        if name not in [*LEAVES, *others]:
            sys.exit(
                f"there is no program {name}; there is {', '.join([*LEAVES, *others])}"
            )
        folder = Path(sys.argv[1]).resolve() / name
        shutil.rmtree(folder, ignore_errors=True)
        build = leaf(name, folder) if name in LEAVES else others[name]
        print(measure(build, folder / "target"), flush=True)


if __name__ == "__main__":
    main()
