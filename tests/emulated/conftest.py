import os

# These tests are for tools/emulate, which names the profile.
collect_ignore_glob = [] if "EMULATED_PROFILE" in os.environ else ["test_*.py"]

os.environ["KERNELPICK_TUNING"] = "off"
