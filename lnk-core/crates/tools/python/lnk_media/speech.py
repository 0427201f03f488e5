"""Speech to text with Whisper, and text to speech with Piper."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from lnk_media import INPUT, UnreadableError, limit_memory

MAX_MEMORY = 4 << 30
MAX_MINUTES = 30
WHISPER_RATE = 16_000
OPUS_RATE = 48_000
# A playlist would have the decoder open other files.
CONTAINERS = "ogg,mov,matroska,mp3,aac,wav,flac,amr,caf,aiff"


def listen() -> NDArray[np.int16]:
    limit_memory(MAX_MEMORY)
    resampler = av.AudioResampler("s16", "mono", WHISPER_RATE)
    pcm = bytearray()
    with av.open(str(INPUT), options={"format_whitelist": CONTAINERS}) as container:
        if not container.streams.audio:
            raise UnreadableError("it has no sound")
        for frame in container.decode(audio=0):
            for resampled in resampler.resample(frame):
                pcm += resampled.to_ndarray().tobytes()
            if len(pcm) > MAX_MINUTES * 60 * WHISPER_RATE * 2:
                raise UnreadableError(f"it is longer than {MAX_MINUTES} minutes")
    return np.frombuffer(pcm, np.int16)


def transcribe(model: str) -> dict[str, str]:
    from faster_whisper import WhisperModel

    audio = listen().astype(np.float32) / 32768
    whisper = WhisperModel(model, "cpu", compute_type="int8", cpu_threads=threads())
    # Without the filter, Whisper invents words for silence.
    segments, info = whisper.transcribe(
        audio, beam_size=3, vad_filter=True, condition_on_previous_text=False
    )
    return {"text": "".join(it.text for it in segments).strip(), "language": info.language}


def threads() -> int:
    return min(os.process_cpu_count() or 1, 4)


def speak(voice: str) -> str:
    """Returns Ogg Opus, in base64."""
    from piper import PiperVoice

    piper = PiperVoice.load(next(Path(voice).glob("*.onnx")))
    chunks = piper.synthesize(INPUT.read_text())
    return opus((it.audio_int16_array for it in chunks), piper.config.sample_rate)


def opus(chunks: Iterable[NDArray[np.int16]], rate: int) -> str:
    ogg = io.BytesIO()
    with av.open(ogg, "w", format="ogg") as container:
        stream = container.add_stream("libopus", OPUS_RATE, layout="mono", bit_rate=32_000)
        for chunk in chunks:
            frame = av.AudioFrame.from_ndarray(chunk[np.newaxis], "s16", "mono")
            frame.sample_rate = rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return base64.b64encode(ogg.getvalue()).decode()
