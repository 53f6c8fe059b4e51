import numpy as np
from oracle import raw

ENCODINGS = ("UTF-8", "utf8", "UTF-16-BE", "UTF-16-LE", "UTF-16", "UTF-32-BE", "UTF-32-LE")
LEGACY = {"ISO-8859-1": "aé\t", "windows-1252": "a€é", "Shift_JIS": "a日本", "US-ASCII": "ab\n"}


def cases(draw):
    for encoding, letters in (dict.fromkeys(ENCODINGS, "aé\t中😀") | LEGACY).items():
        words = ["".join(draw.one(*letters) for _ in range(draw.int(0, 4))) for _ in range(3)]
        texts = [word.encode(encoding) for word in words]
        if encoding == "UTF-16":  # TensorFlow keeps the byte order mark of all but the first.
            texts = [(words[0] + "a").encode(encoding)]
        if "8" in encoding or "ASCII" in encoding:
            texts[0] += draw.one(b"", b"\xff", b"\xe4\xb8a")
        yield raw(
            "UnicodeTranscode",
            np.array(texts, object),
            input_encoding=encoding,
            output_encoding=draw.one("UTF-8", "UTF-16-BE", "UTF-32-BE"),
            errors=draw.one("replace", "replace", "ignore", "strict"),
            replacement_char=draw.one(0xFFFD, 63),
            replace_control_characters=draw.bool(0.3),
        )
    yield raw("UnicodeScript", draw.array([3, 20], "int32", 0, draw.one(0x600, 0xFFFF, 0x1FFFF)))
    yield raw("UnicodeScript", [-1, 0, 0xD800, 0x10FFFF, 0x110000])
