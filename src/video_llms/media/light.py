"""Tone-map HDR and convert wide gamuts to sRGB, which is what the models were trained on.

The transfer functions and their constants are from ITU-R BT.2100. The level of reference white is from BT.2408.
"""

import torch

# FFmpeg's names for the two HDR transfer functions.
PQ = "smpte2084"
HLG = "arib-std-b67"
HDR_CURVES = (PQ, HLG)
SDR_GAMMA = 2.2
WHITE_NITS = 203  # reference white: the brightness of a sheet of paper in HDR video
PQ_PEAK_NITS = 10_000
HLG_PEAK_NITS = 1_000
KNEE = 0.6  # light below this share of white is unchanged, and brighter light is compressed into the remaining range
BT2020_LUMA = (0.2627, 0.6780, 0.0593)
# From linear light in each wide gamut, to linear light in BT.709, whose primaries are those of sRGB.
TO_BT709 = {
    "bt2020": ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),
    "smpte432": ((1.2249, -0.2249, 0.0), (-0.0421, 1.0421, 0.0), (-0.0196, -0.0786, 1.0983)),  # Display P3
}
BAND_PIXELS = 2**16  # frames are converted in bands of rows of this size, which stay in the CPU's cache
DARKEST = 1e-6  # in place of 0, which has no logarithm


def to_srgb(signal: torch.Tensor, curve: str | None, primaries: str | None) -> torch.Tensor:
    """From `(3, H, W)` RGB between 0 and 1, in the given curve and primaries, to uint8 sRGB."""
    pixels = torch.empty(signal.shape, dtype=torch.uint8)
    rows = max(BAND_PIXELS // signal.shape[-1], 1)
    for band, output in zip(signal.split(rows, dim=1), pixels.split(rows, dim=1), strict=True):
        light = _to_light(band.contiguous(), curve)
        if primaries in TO_BT709:
            light = torch.tensordot(torch.tensor(TO_BT709[primaries]), light, dims=1)
        if curve in HDR_CURVES:
            light = _compress_highlights(light)
        encoded = 255 * _power(light, 1 / SDR_GAMMA)
        output.copy_(encoded.round().clamp(max=255))
    return pixels


def _to_light(signal: torch.Tensor, curve: str | None) -> torch.Tensor:
    """Undo the transfer function. The result is linear light, in which 1 is reference white."""
    if curve == PQ:
        root = _power(signal, 1 / 78.84375)
        light = _power((root - 0.8359375) / (18.8515625 - 18.6875 * root), 1 / 0.1593017578125)
        return light * (PQ_PEAK_NITS / WHITE_NITS)
    if curve == HLG:
        dark = signal.square() / 3
        bright = (((signal - 0.55991073) / 0.17883277).exp() + 0.28466892) / 12
        scene = torch.where(signal <= 0.5, dark, bright)
        luma = torch.tensordot(torch.tensor(BT2020_LUMA), scene, dims=1)
        return scene * _power(luma, 0.2) * (HLG_PEAK_NITS / WHITE_NITS)
    return _power(signal, SDR_GAMMA)


def _compress_highlights(light: torch.Tensor) -> torch.Tensor:
    """Reinhard tone mapping above the knee. All three channels are scaled alike, which keeps the hue."""
    brightest = light.amax(dim=0).clamp(min=KNEE)
    excess = (brightest - KNEE) / (1 - KNEE)
    compressed = KNEE + (1 - KNEE) * excess / (1 + excess)
    return light * (compressed / brightest)


def _power(values: torch.Tensor, exponent: float) -> torch.Tensor:
    """`values ** exponent`, by way of a logarithm, which is several times faster than `pow`."""
    return (values.clamp(min=DARKEST).log() * exponent).exp()
