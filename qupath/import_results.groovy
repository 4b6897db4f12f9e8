// Adds a file from `pdl1 export cells` or `pdl1 export roi` to the open image.
import qupath.fx.dialogs.FileChoosers
import qupath.lib.io.PathIO

def filter = FileChoosers.createExtensionFilter("GeoJSON", ".geojson")
def file = FileChoosers.promptForFile("Cells or ROI from pdl1", filter)
if (file)
    addObjects(PathIO.readObjects(file))
