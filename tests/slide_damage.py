import tifffile


def break_tiles(path, level, numbers):
    with tifffile.TiffFile(path) as file:
        offsets = file.pages[level].dataoffsets
    with path.open("r+b") as file:
        for number in numbers:
            file.seek(offsets[number])
            file.write(b"\1" * 64)
