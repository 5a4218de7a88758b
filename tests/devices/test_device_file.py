"""A board of the user's own, from its TOML file through all that is built for it."""

import json

import pytest

from finnlike import Sweep, build, sweep
from finnlike.deployment import synthesis
from finnlike.devices.catalogue import find_board
from finnlike.devices.resources import Resources
from finnlike.errors import InputError
from tests import small_models

NAME = "<b>Größe $1$ [exit]"
TEXT = f"""name = "{NAME}"
family = "generic"  # Intel
part = "10CL025YU256"

[resources]
LUT = 24624
FF = 24_000
BRAM_18K = 33
"""
AVAILABLE = {"LUT": 24_624, "FF": 24_000, "BRAM_18K": 33, "URAM": 0, "DSP": 0}


@pytest.fixture
def device(tmp_path):
    (tmp_path / "mine.toml").write_text(TEXT, "utf-8")
    return tmp_path / "mine.toml"


def test_a_generic_device_gets_verified_plain_rtl_and_is_called_rough(cli, device, mlp_file):
    out = device.with_name("out")
    status, text = cli("build", mlp_file, "-o", out, "--board", device, "--target-cycles", 12)
    summary = json.loads((out / "report/summary.json").read_text())
    assert (status, summary["board"], summary["available"]) == (0, NAME, AVAILABLE)
    assert summary["fits"]
    assert summary["verification"]["rtlsim"]["mismatches"] == 0
    assert "roughly" in text
    assert "rough" in summary["resources_basis"]
    assert "<b>Größe" not in (out / "report/index.html").read_text("utf-8")
    assert not (out / "vivado").exists()


def test_the_folder_needs_the_file_no_more(device, tmp_path, monkeypatch):
    options = {"verify": "none", "quiet": True}
    first = build(small_models.mlp(), tmp_path / "a", board=device, writable="all", **options)
    device.unlink()
    again = build(small_models.mlp(), tmp_path / "b", same_hardware_as=tmp_path / "a", **options)
    assert again.summary["available"] == AVAILABLE
    monkeypatch.setattr(synthesis, "synthesize", lambda rtl, family: Resources(lut=24_625))
    report = first.synthesize()
    assert (report["fits"], report["counted_as"]) == (False, "Lattice ECP5")


def test_a_sweep_keeps_the_device_for_its_points(device, tmp_path):
    boards = [device, "Basys-3"]
    sweep(small_models.mlp(), tmp_path / "s", board=boards, target_cycles=12, jobs=1, quiet=True)
    device.unlink()
    built = Sweep(tmp_path / "s").build(0, tmp_path / "out", estimate_only=True, quiet=True)
    assert (built.summary["board"], built.summary["available"]) == (NAME, AVAILABLE)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r\n")])
def test_a_file_from_windows_is_the_same(device, encoding, newline):
    clean = find_board(device)
    device.write_text(TEXT.rstrip(), encoding, newline=newline)
    assert find_board(device).definition == clean.definition


def test_a_known_part_brings_its_family_and_resources(device):
    device.write_text('part = "XC7A35T-1CPG236C"\ndram = {gigabytes_a_second = 1, port_bits = 64}')
    board = find_board(str(device))
    assert (board.name, board.family.name, board.capacity.lut) == ("mine", "xc7", 20_800)
    assert board.dram.bandwidth(100) == 48


@pytest.mark.parametrize("resources", ["", "[resources]\nLUT = 1000"])
def test_a_speed_grade_counts_only_with_the_delays_of_its_own_family(device, resources):
    def speed(family):
        device.write_text(f'part = "xczu7ev-ffvc1156-2-e"\n{family}\n{resources}')
        return find_board(device).part.speed

    assert speed("") == pytest.approx(775 / 464)  # MHz of its DSPs, and of the slowest 7 series'
    assert speed('family = "generic"') == 1


def test_external_memory_gives_three_fifths_of_its_peak_or_what_three_ports_carry(device):
    device.write_text(TEXT + "[dram]\ngigabytes_a_second = 5\nport_bits = 64\n", "utf-8")
    dram = find_board(device).dram
    assert (dram.bandwidth(200), dram.bandwidth(100)) == pytest.approx((120, 3 * 64))


def test_a_design_may_take_the_last_cell(device):
    board = find_board(device)
    assert board.shortfall(Resources(lut=24_624, ff=24_000, bram18=33)) == ""
    assert board.shortfall(Resources(lut=24_624, bram18=34)).startswith("34 BRAM_18K, 1 more than")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("generic", "cyclone", "unknown family 'cyclone'.*'generic'"),
        ('family = "generic"', "", "needs the key 'family'"),
        ("LUT =", "luts =", "unknown key 'resources.luts'; did you mean 'LUT'"),
        ("LUT = 24624", "", "resources.LUT is missing"),
        ("24624", '"24,624"', "resources.LUT must be a count"),
        ("= 33", "= -1", "resources.BRAM_18K must be a count"),
        ("BRAM_18K", "URAM", "'generic' has no URAM"),
        ("[resources]", "[resource]", "unknown key 'resource'; did you mean 'resources'"),
        ("10CL025YU256", "x [exec ls]", "not the name of a part"),
        ('"generic"  # Intel\npart = "10CL025YU256"', '"xc7"\npart = "xcku040"', "family 'xcu'"),
        ("= 33", "= 33\n[dram]\nport_bits = 64", "dram.gigabytes_a_second is missing"),
        ('"generic"  # Intel\npart = "10CL025YU256"', '"ecp5"\npart = "xc7a35t"', "family 'xc7'"),
        ("24624", "24,624", "not valid TOML.*line 6"),
    ],
)
def test_a_mistake_is_named_with_its_file(device, old, new, message):
    device.write_text(TEXT.replace(old, new), "utf-8")
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        find_board(device)


def test_a_file_that_is_missing_or_not_utf8_is_refused(device):
    device.write_text(TEXT, "utf-16")
    with pytest.raises(InputError, match="not UTF-8 text; save it"):
        find_board(device)
    with pytest.raises(InputError, match=r"cannot read the device file other\.toml"):
        find_board("other.toml")


def test_on_a_chip_with_little_memory_even_small_layers_stream_their_weights(device, tmp_path):
    small = TEXT.replace("24624", "2400").replace("= 33", "= 2")
    device.write_text(small + "[dram]\ngigabytes_a_second = 1\nport_bits = 64\n", "utf-8")
    model = small_models.mlp((160, 160))
    summary = build(model, tmp_path / "out", board=device, estimate_only=True, quiet=True).summary
    assert summary["fits"]
    assert summary["bandwidth"]["used"] > 0


def test_the_advice_names_a_resource_that_the_file_leaves_out(cli, device, mlp_file):
    device.write_text(TEXT.replace("FF = 24_000", ""), "utf-8")
    words = "--board", device, "--target-cycles", 12, "--estimate-only"
    assert "file gives no FF" in cli("build", mlp_file, "-o", device.with_name("out"), *words)[1]
