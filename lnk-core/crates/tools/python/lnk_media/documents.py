"""Documents as text, and pictures at a size that every model takes."""

from __future__ import annotations

import base64
import csv
import fnmatch
import io
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from lnk_media import INPUT, UnreadableError, limit_memory

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_MEMORY = 1 << 30
MAX_CHARACTERS = 2_000_000
MAX_PIXELS = 120_000_000
# Providers scale a longer edge down themselves, so more would only cost time.
LONG_EDGE = 1568
# Both an old Office file and an encrypted new one begin with this.
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


@dataclass
class Picture:
    jpeg: bytes


def decode(kind: str, max_pictures: str) -> dict[str, object]:
    limit_memory(MAX_MEMORY)
    parts = {
        "pdf": lambda: pdf(int(max_pictures)),
        "word": word,
        "spreadsheet": spreadsheet,
        "slides": slides,
        "picture": picture,
    }[kind]
    return collect(parts())


def collect(parts: Iterable[str | Picture]) -> dict[str, object]:
    text, pictures, is_cut = io.StringIO(), [], False
    for part in parts:
        if isinstance(part, Picture):
            pictures.append(base64.b64encode(part.jpeg).decode())
            continue
        room = MAX_CHARACTERS - text.tell()
        text.write(part[:room])
        if is_cut := len(part) > room:
            break
    return {"text": text.getvalue().strip(), "pictures": pictures, "is_cut": is_cut}


def pdf(max_pictures: int) -> Iterator[str | Picture]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(INPUT)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UnreadableError("it is protected by a password") from error
        raise
    document.init_forms()
    for number, page in enumerate(document, 1):
        text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
        if text:
            yield f"[Page {number}]\n{text}\n\n"
        elif max_pictures > 0:
            max_pictures -= 1
            yield f"[Page {number} has no text, and is shown as a picture.]\n\n"
            yield scaled(page.render(scale=LONG_EDGE / max(page.get_size())).to_pil())
        else:
            yield f"[Page {number} has no text; it may be a scan.]\n\n"
        page.close()


def refuse_compound_file(extension: str) -> None:
    with INPUT.open("rb") as file:
        if file.read(len(COMPOUND_FILE)) == COMPOUND_FILE:
            raise UnreadableError(
                f"it has a password, or Office's old format; save it as a plain {extension} or PDF"
            )


def word() -> Iterator[str]:
    import mammoth
    from markdownify import markdownify

    refuse_compound_file(".docx")
    no_image = mammoth.images.img_element(lambda _: {})
    with INPUT.open("rb") as file:
        html = mammoth.convert_to_html(file, convert_image=no_image).value
    yield markdownify(
        html,
        heading_style="ATX",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )


def spreadsheet() -> Iterator[str]:
    import python_calamine

    try:
        with INPUT.open("rb") as file:
            workbook = python_calamine.CalamineWorkbook.from_filelike(file)
    except python_calamine.PasswordError as error:
        raise UnreadableError("it is protected by a password") from error
    for name in workbook.sheet_names:
        yield f"\n[Sheet {name}]\n"
        for row in workbook.get_sheet_by_name(name).iter_rows():
            line = io.StringIO()
            csv.writer(line, lineterminator="\n").writerow(map(cell, row))
            yield line.getvalue()
    yield from valueless_cells()


def valueless_cells() -> Iterator[str]:
    """The cells of an .xlsx file that look blank above: errors, and formulas never worked out."""
    if not zipfile.is_zipfile(INPUT):
        return
    with zipfile.ZipFile(INPUT) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            for _, element in ElementTree.iterparse(archive.open(name)):
                if element.tag.endswith("}c"):
                    formula, value = element.findtext("{*}f"), element.findtext("{*}v")
                    place = f"[{element.get('r')} in {Path(name).stem}"
                    if element.get("t") == "e":
                        yield f"{place} shows the error {value}.]\n"
                    elif formula and not value and element.get("t") != "str":
                        yield f"{place} has the formula ={formula}, and no stored value.]\n"
                elif element.tag.endswith("}row"):
                    element.clear()


def cell(value: object) -> object:
    # A spreadsheet keeps every number as a float, and shows 15 digits of it.
    return f"{value:.15g}" if isinstance(value, float) else value


def slides() -> Iterator[str]:
    import pptx

    refuse_compound_file(".pptx")
    for number, slide in enumerate(pptx.Presentation(str(INPUT)).slides, 1):
        yield f"\n[Slide {number}]\n"
        for page in [slide, slide.notes_slide] if slide.has_notes_slide else [slide]:
            # Paragraphs at any depth, so that groups and tables count too.
            yield from (f"{it.text}\n" for it in page.element.xpath(".//a:p") if it.text)


def picture() -> Iterator[Picture]:
    import pillow_heif
    from PIL import Image, ImageOps

    pillow_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = None
    image = Image.open(INPUT, formats=["JPEG", "PNG", "GIF", "WEBP", "HEIF", "AVIF", "TIFF", "BMP"])
    # A JPEG is decoded straight to a smaller size.
    image.draft("RGB", (LONG_EDGE, LONG_EDGE))
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(f"it has more than {MAX_PIXELS // 1_000_000} million pixels")
    ImageOps.exif_transpose(image, in_place=True)
    yield scaled(image)


def scaled(image: Image) -> Picture:
    from PIL import Image as images

    if image.mode not in ("RGB", "RGBA", "L"):
        image = image.convert("RGBA")
    image.thumbnail((LONG_EDGE, LONG_EDGE))
    # JPEG has no transparency, and dark text on black could not be read.
    flat = images.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    jpeg = io.BytesIO()
    flat.save(jpeg, "JPEG", quality=88)
    return Picture(jpeg.getvalue())
