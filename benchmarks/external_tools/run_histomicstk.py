"""Segment the nuclei in some square fields of a slide, as HistomicsTK's own nuclei detection does."""

import json
import sys
import time

import numpy as np
import openslide
from histomicstk.preprocessing.color_deconvolution import color_deconvolution, stain_color_map
from histomicstk.segmentation.label import area_open
from histomicstk.segmentation.nuclear import detect_nuclei_kofahi
from scipy.ndimage import binary_fill_holes

# The defaults of its NucleiDetection command, which works at 20x.
MIN_RADIUS, MAX_RADIUS, MIN_AREA, SEARCH_RADIUS = 6, 20, 80, 10
FOREGROUND_BELOW = 160
STAINS = np.array([stain_color_map[name] for name in ("hematoxylin", "dab", "null")]).T

slide, side, corners = openslide.OpenSlide(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3])
to_20x = round(0.5 / float(slide.properties[openslide.PROPERTY_NAME_MPP_X]))
start, nuclei = time.process_time(), 0
for corner in corners:
    rgb = np.asarray(slide.read_region(corner, 0, (side, side)).convert("RGB").reduce(to_20x))
    haematoxylin = color_deconvolution(rgb, STAINS).Stains[..., 0].astype(float)
    foreground = binary_fill_holes(haematoxylin < FOREGROUND_BELOW)
    labels = detect_nuclei_kofahi(haematoxylin, foreground, MIN_RADIUS, MAX_RADIUS, MIN_AREA, SEARCH_RADIUS)
    nuclei += len(np.unique(area_open(labels, MIN_AREA))) - 1
print(json.dumps({"cpu_seconds": time.process_time() - start, "nuclei": nuclei}))
