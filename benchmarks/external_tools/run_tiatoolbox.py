"""Cut a slide's tissue into the breast route's tiles, and nothing more."""

import json
import sys
import time

from tiatoolbox.tools.patchextraction import SlidingWindowPatchExtractor

start = time.perf_counter()
extractor = SlidingWindowPatchExtractor(sys.argv[1], 64, input_mask="otsu", resolution=1.0, units="mpp")
tiles = sum(1 for _ in extractor)
print(json.dumps({"seconds": time.perf_counter() - start, "tiles": tiles}))
