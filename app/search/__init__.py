"""Recall: embedding models, each account's index, and the ranking."""

import os

# Both libraries report usage unless told otherwise, and read these as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
