"""Whether a file's compression changed its values."""

from rasterio.io import DatasetReader


def is_lossy(file: DatasetReader) -> bool:
    if file.driver in ("JPEG", "PNG"):
        return bool(file.driver == "JPEG")
    structure = file.tags(ns="IMAGE_STRUCTURE")
    if file.driver.startswith("JP2") or file.driver == "WEBP":
        return bool(file.get_tag_item("COMPRESSION_REVERSIBILITY", "IMAGE_STRUCTURE") == "LOSSY")
    if float(structure.get("MAX_Z_ERROR", 0)) >= 1:  # LERC; a smaller error leaves integers as they are
        return True
    if reversibility := structure.get("COMPRESSION_REVERSIBILITY"):
        return bool(reversibility.startswith("LOSSY"))
    return any(name in structure.get("COMPRESSION", "") for name in ("JPEG", "WEBP"))
