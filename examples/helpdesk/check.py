"""Passes a reply that begins with the task's team, and otherwise says which team is right."""

import json
import os
import sys
from pathlib import Path

team = json.loads(Path(os.environ["PIPE_TASK_FILE"]).read_text())["team"]
reply = Path(os.environ["PIPE_OUTPUT_FILE"]).read_text().lower().removeprefix("team:").strip()
sys.exit(None if reply.startswith(team) else f"The right team is {team}.")
