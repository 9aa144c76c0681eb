"""Decides from H.264 slice headers whether the P frames decode exactly without the B frames.

Many encoders, live ones in particular, predict a P frame from the previous I or P frame only. Others also reference
B frames, and dropping those would corrupt the image. Clause numbers and syntax element names follow ITU-T H.264.
"""

from collections.abc import Iterator
from typing import NamedTuple

from mmid.media.recording import Packet

NAL_SLICE, NAL_IDR_SLICE, NAL_SPS, NAL_PPS = 1, 5, 7, 8
NAL_UNIT_TYPE_MASK, NAL_REF_IDC_MASK = 0x1F, 0x60
P_SLICE, B_SLICE, I_SLICE = 0, 1, 2
# Baseline, Main and Extended: the profiles whose SPS has no chroma format or bit depth.
BASIC_PROFILES = (66, 77, 88)
HEADER_BYTES = 32  # covers every syntax element that is parsed here


class BFramesRequiredError(Exception):
    """The stream references B frames, or uses header syntax that this module does not parse."""


class _SequenceParameterSet(NamedTuple):
    frame_num_bits: int
    pic_order_cnt_lsb_bits: int
    max_num_ref_frames: int


class _PictureParameterSet(NamedTuple):
    has_bottom_field_pic_order: bool
    default_reference_count: int


class _BitReader:
    """Reads the start of a NAL unit's payload, without its emulation prevention bytes."""

    def __init__(self, nal_unit: bytes | memoryview) -> None:
        payload = bytes(nal_unit[1:HEADER_BYTES]).replace(b"\0\0\3", b"\0\0")
        self._value = int.from_bytes(payload)
        self._remaining_bits = 8 * len(payload)

    def read_bits(self, bit_count: int) -> int:
        if bit_count > self._remaining_bits:
            raise BFramesRequiredError
        self._remaining_bits -= bit_count
        bits, self._value = divmod(self._value, 1 << self._remaining_bits)
        return bits

    def read_golomb(self) -> int:
        """Read an unsigned Exp-Golomb code. This also skips a signed code, which has the same length."""
        leading_zeros = self._remaining_bits - self._value.bit_length()
        return self.read_bits(2 * leading_zeros + 1) - 1


def has_new_parameter_sets(packet: Packet, extradata: bytes) -> bool:
    """Check whether `packet` may carry an SPS or PPS that is not in `extradata`, as in concatenated encodings."""
    try:
        parameter_sets = [
            unit for unit in _iter_nal_units(packet) if unit[0] & NAL_UNIT_TYPE_MASK in (NAL_SPS, NAL_PPS)
        ]
    except BFramesRequiredError:
        return True
    return packet.has_sidedata("new_extradata") or any(bytes(unit) not in extradata for unit in parameter_sets)


class BFrameFilter:
    """Inspects the packets of a length-prefixed (AVCC) stream in decoding order, starting at any key frame.

    Args:
        extradata: The container's avcC record.

    Raises:
        BFramesRequiredError: The record or its parameter sets use unsupported syntax.
    """

    def __init__(self, extradata: bytes) -> None:
        self._extradata = extradata
        self._previous_frame_num = 0
        if extradata[:1] != b"\x01" or extradata[4:6] != b"\xff\xe1":  # version 1, 4-byte NAL lengths, one SPS
            raise BFramesRequiredError
        sps_end = 8 + int.from_bytes(extradata[6:8])
        if extradata[sps_end : sps_end + 1] != b"\x01":  # one PPS
            raise BFramesRequiredError
        self._sps = _parse_sps(_BitReader(extradata[8:sps_end]))
        self._pps = _parse_pps(_BitReader(extradata[sps_end + 3 :]))

    def should_decode(self, packet: Packet) -> bool:
        """Return False for a B frame or a non-reference frame.

        Raises:
            BFramesRequiredError: This frame may reference a dropped frame.
        """
        units = list(_iter_nal_units(packet))
        slices = [unit for unit in units if unit[0] & NAL_UNIT_TYPE_MASK in (NAL_SLICE, NAL_IDR_SLICE)]
        if (packet.is_keyframe or len(slices) < len(units)) and has_new_parameter_sets(packet, self._extradata):
            raise BFramesRequiredError
        frame_nums = {
            self._parse_frame_num(_BitReader(unit)) if unit[0] & NAL_REF_IDC_MASK else None for unit in slices
        }
        if len(frame_nums) != 1:
            raise BFramesRequiredError
        frame_num = frame_nums.pop()
        if frame_num is None:
            return False
        self._previous_frame_num = frame_num
        return True

    def _parse_frame_num(self, reader: _BitReader) -> int | None:
        """Parse a slice header (clause 7.3.3), and return its frame_num, or None for a B slice."""
        reader.read_golomb()  # first_mb_in_slice
        slice_type = reader.read_golomb() % 5
        if slice_type == B_SLICE:
            return None
        reader.read_golomb()  # pic_parameter_set_id
        frame_num = reader.read_bits(self._sps.frame_num_bits)
        if slice_type == I_SLICE:
            return frame_num
        reader.read_bits(self._sps.pic_order_cnt_lsb_bits)
        if self._pps.has_bottom_field_pic_order and self._sps.pic_order_cnt_lsb_bits:
            reader.read_golomb()  # delta_pic_order_cnt_bottom
        reference_count = self._pps.default_reference_count
        if reader.read_bits(1):  # num_ref_idx_active_override_flag
            reference_count = reader.read_golomb() + 1
        reference_distance = 1
        if reader.read_bits(1):  # ref_pic_list_modification_flag_l0: the reference is not simply the newest frame
            is_subtraction = reader.read_golomb() == 0  # modification_of_pic_nums_idc
            reference_distance = reader.read_golomb() + 1 if is_subtraction else 0
        previous_frame_distance = (frame_num - self._previous_frame_num) % (1 << self._sps.frame_num_bits)
        if slice_type != P_SLICE or reference_count != 1 or reference_distance != previous_frame_distance:
            raise BFramesRequiredError
        # The decoder inserts a frame for each gap in frame_num, and those must not evict the reference.
        if not 0 < reference_distance <= self._sps.max_num_ref_frames:
            raise BFramesRequiredError
        return frame_num


def _iter_nal_units(packet: Packet) -> Iterator[memoryview]:
    remainder = memoryview(packet)
    while len(remainder) > 4:
        unit_end = 4 + int.from_bytes(remainder[:4])
        if not 4 < unit_end <= len(remainder):
            raise BFramesRequiredError
        yield remainder[4:unit_end]
        remainder = remainder[unit_end:]


def _parse_sps(reader: _BitReader) -> _SequenceParameterSet:
    """Parse a sequence parameter set (clause 7.3.2.1.1)."""
    profile_idc = reader.read_bits(8)
    reader.read_bits(16)  # constraint flags and level_idc
    reader.read_golomb()  # seq_parameter_set_id
    if profile_idc not in BASIC_PROFILES:
        chroma_format_idc = reader.read_golomb()
        reader.read_golomb()  # bit_depth_luma_minus8
        reader.read_golomb()  # bit_depth_chroma_minus8
        reader.read_bits(1)  # qpprime_y_zero_transform_bypass_flag
        has_scaling_matrix = reader.read_bits(1)
        if chroma_format_idc == 3 or has_scaling_matrix:
            raise BFramesRequiredError
    frame_num_bits = reader.read_golomb() + 4
    pic_order_cnt_type = reader.read_golomb()
    pic_order_cnt_lsb_bits = reader.read_golomb() + 4 if pic_order_cnt_type == 0 else 0
    max_num_ref_frames = reader.read_golomb()
    reader.read_bits(1)  # gaps_in_frame_num_value_allowed_flag
    reader.read_golomb()  # pic_width_in_mbs_minus1
    reader.read_golomb()  # pic_height_in_map_units_minus1
    is_frame_mbs_only = reader.read_bits(1)
    if pic_order_cnt_type == 1 or not is_frame_mbs_only:
        raise BFramesRequiredError
    return _SequenceParameterSet(frame_num_bits, pic_order_cnt_lsb_bits, max_num_ref_frames)


def _parse_pps(reader: _BitReader) -> _PictureParameterSet:
    """Parse a picture parameter set (clause 7.3.2.2)."""
    reader.read_golomb()  # pic_parameter_set_id
    reader.read_golomb()  # seq_parameter_set_id
    reader.read_bits(1)  # entropy_coding_mode_flag
    has_bottom_field_pic_order = bool(reader.read_bits(1))
    has_slice_groups = reader.read_golomb() > 0
    default_reference_count = reader.read_golomb() + 1
    reader.read_golomb()  # num_ref_idx_l1_default_active_minus1
    reader.read_bits(3)  # weighted_pred_flag and weighted_bipred_idc
    reader.read_golomb()  # pic_init_qp_minus26
    reader.read_golomb()  # pic_init_qs_minus26
    reader.read_golomb()  # chroma_qp_index_offset
    reader.read_bits(2)  # deblocking_filter_control_present_flag and constrained_intra_pred_flag
    has_redundant_slices = reader.read_bits(1)
    if has_slice_groups or has_redundant_slices:
        raise BFramesRequiredError
    return _PictureParameterSet(has_bottom_field_pic_order, default_reference_count)
