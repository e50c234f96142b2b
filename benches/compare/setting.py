"""The programs under test, and the folders that they run in."""

import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from measure import Program

STEPS = 50


def answer_to(prompt: str) -> str:
    return f"{prompt}." if prompt.startswith("Read ") else "Done."


@dataclass
class Setting:
    server: str
    scratch: Path
    suite_path: str
    hermes: str
    original: Path
    library_turn: str
    rig_turn: str

    def suite(self, *arguments: object) -> Program:
        return Program([self.suite_path, *map(str, arguments)], self.scratch)

    def workspace(self) -> Path:
        """A folder with a different file of 1 KB for each step."""
        folder = self.scratch / "workspace"
        folder.mkdir(exist_ok=True)
        for step in range(STEPS):
            lines = (
                f"Line {n:02} of file {step} is about topic {n * step}."
                for n in range(25)
            )
            (folder / f"f{step}.txt").write_text(
                "".join(f"{line:<40}\n" for line in lines)
            )
        return folder

    def homes(self, name: str, skills: int = 0, messages: int = 0) -> tuple[Path, Path]:
        """Two copies of one home: ours, and the original's."""
        ours, theirs = self.scratch / name, self.scratch / f"{name}-original"
        if not theirs.exists():
            ours.mkdir(exist_ok=True)
            (ours / "config.yaml").write_text(
                f"model:\n  provider: custom\n  base_url: {self.server}/v1\n  default: bench\n"
                "  api_key: none\n  context_length: 200000\n"
                "security:\n  tirith_enabled: false\n  allow_lazy_installs: false\n"
            )
            self.suite("skills", ours, skills).run()
            if messages:
                self.suite("history", ours, messages).run()
            shutil.copytree(ours, theirs)
        return ours, theirs

    def oneshots(
        self, homes: tuple[Path, Path], prompt: str
    ) -> tuple[Program, Program]:
        def oneshot(program: str, home: Path) -> Program:
            variables = {"HERMES_HOME": str(home), "HOME": str(self.scratch)}
            variables["HERMES_DISABLE_LAZY_INSTALLS"] = "1"
            return Program(
                [program, "-z", prompt], self.workspace(), variables, answer_to(prompt)
            )

        return oneshot(self.hermes, homes[0]), oneshot(
            str(self.original / "hermes"), homes[1]
        )

    def libraries(self, prompt: str) -> tuple[Program, Program]:
        variables = {"OPENAI_BASE_URL": f"{self.server}/v1", "OPENAI_API_KEY": "none"}
        ours, rig = (
            Program([program, prompt], self.workspace(), variables, answer_to(prompt))
            for program in (self.library_turn, self.rig_turn)
        )
        return ours, rig

    def original_store(self, *arguments: object) -> Program:
        script = Path(__file__).with_name("original_store.py")
        command = [str(self.original / "python"), str(script), *map(str, arguments)]
        return Program(command, self.scratch, {"HOME": str(self.scratch)})

    def first_request(self, program: Program) -> bytes:
        def take() -> bytes:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"{self.server}/first") as response:
                body: bytes = response.read()
                return body

        take()
        program.run()
        return take()
