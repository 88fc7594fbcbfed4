"""`python -m kernlink`: the command that was installed with this package."""

import os
import sys
from importlib import metadata
from pathlib import Path


def _find_command() -> Path | None:
    """Look where the install's record says, then where `pip install --target` moves it."""
    here = Path(__file__).parent.parent
    paths = [
        Path(str(file.locate()))
        for distribution in metadata.distributions(name="kernlink", path=[str(here)])
        for file in distribution.files or ()
        if file.parts[-2:] == ("bin", "kernlink")
    ]
    return next((path for path in [*paths, here / "bin/kernlink"] if path.is_file()), None)


def main() -> None:
    command = _find_command()
    if command is None:
        sys.exit("kernlink: the command is not installed with this package; install it again")
    arguments = sys.argv[1:]
    if arguments[:1] == ["doctor"] and not any(a.split("=")[0] == "--python" for a in arguments):
        arguments[1:1] = ["--python", sys.executable]
    os.execv(command, [str(command), *arguments])


if __name__ == "__main__":
    main()
