// Writes the open image's annotations, for `pdl1 annotations import SLIDE FILE`.
import qupath.fx.dialogs.FileChoosers

def filter = FileChoosers.createExtensionFilter("GeoJSON", ".geojson")
def file = FileChoosers.promptToSaveFile("Regions for pdl1", null, filter)
if (file)
    exportObjectsToGeoJson(getAnnotationObjects(), file.path, "FEATURE_COLLECTION")
