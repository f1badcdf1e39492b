"""What sysfs shows on a machine with one RX 6700 XT."""

import os

from aotc.targets.toolchain import write_files

GPU_ID = 4242  # of the first card, as in kfd.c

_PROCESSOR = f"""cpu_cores_count {os.cpu_count()} simd_count 0 mem_banks_count 1 caches_count 0
io_links_count {{}} p2p_links_count 0 cpu_core_id_base 0 simd_id_base 0 vendor_id 0 device_id 0
drm_render_minor 0 max_engine_clk_ccompute 3000"""
_CARD = """cpu_cores_count 0 simd_count 80 mem_banks_count 1 caches_count 2 io_links_count 1
p2p_links_count 0 cpu_core_id_base 0 simd_id_base 2147487744 max_waves_per_simd 16 lds_size_in_kb 64
gds_size_in_kb 0 num_gws 64 wave_front_size 32 array_count 4 simd_arrays_per_engine 2 cu_per_simd_array 10
simd_per_cu 2 max_slots_scratch_cu 32 gfx_target_version 100301 vendor_id 4098 device_id 29663
location_id {location} domain 0 drm_render_minor {minor} hive_id 0 num_sdma_engines 0 num_sdma_xgmi_engines 0
num_sdma_queues_per_engine 0 num_cp_queues 8 max_engine_clk_fcompute 2855 local_mem_size 0 fw_version 120
capability 8832 debug_prop 0 sdma_fw_version 80 unique_id {minor} num_xcc 1 max_engine_clk_ccompute 3000"""
_INTEGRATED = (
    _CARD.replace("simd_count 80", "simd_count 4")
    .replace("array_count 4 simd_arrays_per_engine 2", "array_count 1 simd_arrays_per_engine 1")
    .replace("cu_per_simd_array 10", "cu_per_simd_array 2")
    .replace("100301 vendor_id 4098 device_id 29663", "100306 vendor_id 4098 device_id 5710")
)
_MEMORY = "heap_type {} size_in_bytes {} flags 0 width {} mem_clk_max {}"
_LINK = """type 2 version_major 0 version_minor 0 node_from {} node_to {} weight 20 min_latency 0
max_latency 0 min_bandwidth 312 max_bandwidth 32000 recommended_transfer_size 0 flags 1"""
_CACHE = """processor_id_low 2147487744 level {} size {} cache_line_size 128 cache_lines_per_tag 1
association 4 latency 0 type 9"""


def write_topology(folder, integrated=False):
    """With `integrated`, a gfx1036 of two compute units comes first."""
    cards = [_INTEGRATED, _CARD] if integrated else [_CARD]
    properties = {
        "system_properties": "platform_oem 0 platform_id 0 platform_rev 0",
        "nodes/0/properties": _PROCESSOR.format(len(cards)),
        "nodes/0/mem_banks/0/properties": _MEMORY.format(0, 16 << 30, 64, 3200),
    }
    values = {"generation_id": 1, "nodes/0/gpu_id": 0, "nodes/0/name": ""}
    for number, card in enumerate(cards):
        node = f"nodes/{number + 1}"
        properties |= {
            f"nodes/0/io_links/{number}/properties": _LINK.format(0, number + 1),
            f"{node}/properties": card.format(location=768 + 256 * number, minor=128 + number),
            f"{node}/mem_banks/0/properties": _MEMORY.format(2, 12868124672, 192, 1000),
            f"{node}/io_links/0/properties": _LINK.format(number + 1, 0),
            f"{node}/caches/0/properties": _CACHE.format(1, 16),
            f"{node}/caches/1/properties": _CACHE.format(2, 3072),
        }
        values |= {f"{node}/gpu_id": GPU_ID + number, f"{node}/name": "mock"}
    write_files(folder, {name: _pair_a_line(text.split()) for name, text in properties.items()})
    write_files(folder, {name: f"{value}\n" for name, value in values.items()})
    (folder / "nodes/0/caches").mkdir(exist_ok=True)


def _pair_a_line(words):
    return "".join(f"{key} {value}\n" for key, value in zip(words[::2], words[1::2], strict=True))
