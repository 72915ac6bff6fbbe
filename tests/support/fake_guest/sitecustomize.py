"""Points the guest's pytest plug-in at the fake sandbox's work directory and socket."""

import os

from patchgate_images.guest import frames, paths

paths.WORK = os.environ["FAKE_SANDBOX_DIRECTORY"]
frames.REPORT_SOCKET = "\0" + paths.WORK
