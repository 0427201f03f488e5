"""Says which of Hermes's rules its own persona and memory break, as Hermes will judge them."""

import json
import sys

from tools.threat_patterns import scan_for_threats


def main() -> None:
    texts = json.load(sys.stdin)
    verdicts = {
        "persona": sorted(scan_for_threats(texts["persona"], "context")),
        "entries": [sorted(scan_for_threats(entry, "strict")) for entry in texts["entries"]],
    }
    json.dump(verdicts, sys.stdout)


if __name__ == "__main__":
    main()
