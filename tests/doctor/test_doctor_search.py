"""Which files the loader picks, and what is wrong with them. The real loader checks each case."""

import os
import platform
import re
import shutil
import sys

import pytest
from doctor_lab import (
    HERE,
    RPATH,
    RUNPATH,
    drop_section_headers,
    lab_fixture,  # noqa: F401
    make_foreign,
    need,
    words,
)


def build_chain(lab, top_flags, middle_flags=(), depth=3):
    """libtop.so needs lib/lib1.so, which needs lib/lib2.so, and so on."""
    lab.gives(f"lib/lib{depth}.so", f"step{depth}")
    for i in range(depth - 1, 0, -1):
        flags = ("-Llib", f"-l{i + 1}", *middle_flags)
        lab.calls(f"lib/lib{i}.so", f"step{i + 1}", *flags, defining=f"step{i}")
    lab.calls("libtop.so", "step1", "-Llib", "-l1", *top_flags)


def test_rpath_is_inherited_all_the_way_down(lab):
    build_chain(lab, [RPATH + "$ORIGIN/lib"], depth=6)
    lab.healthy("libtop.so")


def test_runpath_is_not_inherited(lab):
    build_chain(lab, [RUNPATH + "${ORIGIN}/lib"])
    finding = lab.broken("libtop.so", "runpath-not-inherited", "lib1.so needs lib2.so")
    assert [os.path.basename(p) for p in finding["chain"]] == ["libtop.so", "lib1.so", "lib2.so"]
    lab.paste(finding, "export")
    lab.healthy("libtop.so")


def test_runpath_far_above_the_needer(lab):
    build_chain(lab, [RUNPATH + "$ORIGIN/lib:$ORIGIN/far"], [RUNPATH + "$ORIGIN"], depth=5)
    (lab / "far").mkdir()
    (lab / "lib/lib5.so").rename(lab / "far/lib5.so")
    lab.broken("libtop.so", "runpath-not-inherited", "lib4.so needs lib5.so", "$ORIGIN/../far")


def test_runpath_turns_inherited_rpath_off(lab):
    build_chain(lab, [RPATH + "$ORIGIN/lib"], [RUNPATH + "/nowhere"], depth=2)
    lab.broken("libtop.so", "library-not-found", "turns inherited RPATHs off", "no such folder")


def test_a_library_loaded_earlier_needs_no_search(lab):
    build_chain(lab, [RUNPATH + "$ORIGIN/lib", "-Wl,--no-as-needed", "-l2"], depth=2)
    lab.healthy("libtop.so")


def test_origin_is_the_folder_of_the_link_not_of_its_target(lab):
    build_chain(lab, [RUNPATH + "$ORIGIN/lib"], depth=1)
    (lab / "links").mkdir()
    (lab / "links/libtop.so").symlink_to("../libtop.so")
    lab.broken("links/libtop.so", "library-not-found", "lib/lib1.so")


def test_dependency_cycle(lab):
    lab.gives("libb.so", "from_b")
    lab.calls("liba.so", "from_b", "-lb", *HERE, defining="from_a")
    lab.calls("libb.so", "from_a", "-la", *HERE, defining="from_b")
    lab.healthy("liba.so")


def test_lib_token(lab):
    lab.env["LD_DEBUG"], lab.env["LD_LIBRARY_PATH"] = "libs", "/x/$LIB"
    value = re.search(r":?/x/([^:\t]*)\t", lab.run("true").stderr)[1]
    del lab.env["LD_DEBUG"], lab.env["LD_LIBRARY_PATH"]
    lab.gives(f"{value}/libdep.so", "dep")
    lab.calls("libtop.so", "dep", f"-L{value}", "-ldep", RUNPATH + "$ORIGIN/$LIB")
    lab.healthy("libtop.so")


@pytest.mark.parametrize("value", [":/nowhere", "/nowhere;lib/..", "/nowhere:"])
def test_library_path_separators_and_the_current_folder(lab, value):
    lab.gives("libdep.so", "dep")
    lab.calls("lib/libtop.so", "dep", "-L.", "-ldep")
    lab.env["LD_LIBRARY_PATH"] = value
    lab.healthy("lib/libtop.so")


def test_nodefaultlib(lab):
    lab.c("libtop.so", "int x;", "-Wl,--no-as-needed,-z,nodefaultlib", "-lresolv")
    lab.broken("libtop.so", "library-not-found", "nodefaultlib", "libresolv")


def test_needed_by_a_path(lab):
    lab.gives("build/libdep.so", "dep")
    lab.calls("libtop.so", "dep", "build/libdep.so", *HERE)
    lab.healthy("libtop.so")
    (lab / "build/libdep.so").rename(lab / "libdep.so")
    lab.broken("libtop.so", "library-not-found", "build/libdep.so", "soname")


def two_copies(lab, *flags):
    lab.gives("old/libdep.so.1", "dep_old", "-Wl,-soname,libdep.so.1")
    lab.gives("new/libdep.so.1", "dep_new", "-Wl,-soname,libdep.so.1")
    lab.calls("libtop.so", "dep_new", "new/libdep.so.1", *flags)


def test_library_path_beats_runpath(lab):
    two_copies(lab, RUNPATH + "$ORIGIN/new")
    lab.set_path("LD_LIBRARY_PATH", "old")
    finding = lab.broken("libtop.so", "library-shadowed", "old/libdep", "new/libdep", "RUNPATH")
    lab.paste(finding, "export")
    lab.healthy("libtop.so")


def test_rpath_beats_library_path(lab):
    two_copies(lab, RPATH + "$ORIGIN/old")
    lab.set_path("LD_LIBRARY_PATH", "new")
    lab.paste(lab.broken("libtop.so", "library-shadowed", "the RPATH of libtop.so"), "export")
    lab.healthy("libtop.so")


def test_a_stale_copy_that_comes_later_is_harmless(lab):
    two_copies(lab, RPATH + "$ORIGIN/new")
    lab.set_path("LD_LIBRARY_PATH", "old")
    lab.healthy("libtop.so")


def test_preloaded_copy_wins_by_its_soname(lab):
    two_copies(lab, RPATH + "$ORIGIN/new")
    lab.set_path("LD_PRELOAD", "old/libdep.so.1")
    lab.paste(lab.broken("libtop.so", "library-shadowed", "LD_PRELOAD"), "unset")
    lab.healthy("libtop.so")


def test_preload_supplies_symbols(lab):
    lab.gives("hooks/libhook.so", "hook")
    lab.calls("libtop.so", "hook")
    lab.set_path("LD_PRELOAD", "hooks/libhook.so")
    lab.healthy("libtop.so")


def test_one_bad_copy_is_one_finding(lab):
    two_copies(lab, RUNPATH + "$ORIGIN/new:$ORIGIN")
    lab.calls("libapp.so", "dep_new", "-Wl,--no-as-needed", "new/libdep.so.1", "-ltop", *HERE)
    lab.set_path("LD_LIBRARY_PATH", "old")
    lab.broken("libapp.so", "library-shadowed", "libapp.so needs", "libtop.so needs")


def test_the_first_needer_picks_the_copy_for_all(lab):
    two_copies(lab, RUNPATH + "$ORIGIN/new")
    lab.calls("libfirst.so", "dep_old", "old/libdep.so.1", RUNPATH + "$ORIGIN/old")
    lab.c("libapp.so", "int x;", "-Wl,--no-as-needed", "-lfirst", "-ltop", *HERE)
    lab.broken("libapp.so", "library-shadowed", "libfirst.so loaded that copy first")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has these folders")
def test_hwcaps_folder_comes_first(lab):
    if tuple(map(int, platform.libc_ver()[1].split("."))) < (2, 33):
        pytest.skip("needs glibc 2.33")
    two_copies(lab, RUNPATH + "$ORIGIN/new")
    shutil.copytree(lab / "old", lab / "new/glibc-hwcaps/x86-64-v9")
    lab.healthy("libtop.so")
    shutil.copytree(lab / "old", lab / "new/glibc-hwcaps/x86-64-v2")
    lab.broken("libtop.so", "library-shadowed", "glibc-hwcaps/x86-64-v2")


def test_foreign_copies_are_passed_over(lab):
    two_copies(lab, RUNPATH + "$ORIGIN/old:$ORIGIN/new")
    make_foreign(lab / "old/libdep.so.1")
    lab.healthy("libtop.so")
    make_foreign(lab / "new/libdep.so.1")
    lab.broken("libtop.so", "wrong-architecture", "libdep.so.1", "RISC-V")


@pytest.mark.parametrize(
    ("target", "mention"),
    [("i386-linux-gnu", "32-bit"), ("powerpc64-linux-gnu", "PowerPC"), ("armv7-linux-gnu", "ARM")],
)
def test_cross_compiled(lab, target, mention):
    need("clang", "ld.lld")
    lab.c_compiler = "clang"
    lab.gives("libtop.so", "f", f"--target={target}", "-fuse-ld=lld", "-nostdlib")
    lab.broken("libtop.so", "wrong-architecture", mention)


def test_a_bad_file_ends_the_search(lab):
    two_copies(lab, RUNPATH + "$ORIGIN/old:$ORIGIN/new")
    lab.write("old/libdep.so.1", "libdep.so.1.4.2")
    lab.broken("libtop.so", "not-a-library", "libdep.so.1.4.2", "good copy")


@pytest.mark.parametrize(
    ("content", "mention"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"/* for ld */\nGROUP ( libreal.so.6 AS_NEEDED ( libx.so ) )\n", "libreal.so.6"),
        (b"<!DOCTYPE html>\n<title>404</title>", "HTML"),
        (b"!<arch>\n" + bytes(100), "static archive"),
        (b"\xcf\xfa\xed\xfe" + bytes(100), "macOS"),
        (b"MZ" + bytes(100), "Windows"),
        (bytes(range(256)), "unknown kind"),
    ],
)
def test_other_kinds_of_file(lab, content, mention):
    lab.write("libtop.so", content)
    lab.broken("libtop.so", "not-a-library", mention)


def test_symlink_unpacked_as_text(lab):
    lab.gives("libtop.so.1.0", "f")
    lab.write("libtop.so", "libtop.so.1.0")
    lab.paste(lab.broken("libtop.so", "not-a-library", "symbolic link"), "ln")
    lab.healthy("libtop.so")


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["-c"], "object file"),
        (["-pie"], "executable"),
        (["-shared", "-z", "nodlopen"], "nodlopen"),
    ],
)
def test_elf_files_that_cannot_be_opened(lab, flags, mention):
    lab.run("gcc", "-fPIC", *flags, "-o", "libtop.so", "-xc", "-", stdin="int main() {}")
    lab.broken("libtop.so", "not-a-library", mention)


@pytest.mark.parametrize("size", [10, 100, 5000, 100_000])
def test_truncated_dependency(lab, size):
    lab.c("libdep.so", "const char table[1 << 18] = {1}; int dep(void) { return table[9]; }")
    lab.calls("libtop.so", "dep", "-ldep", *HERE)
    os.truncate(lab / "libdep.so", size)
    lab.broken("libtop.so", "file-truncated", "libdep.so")


def test_download_that_left_zeros(lab):
    data = lab.gives("libtop.so", "f").read_bytes()
    lab.write("libtop.so", data[:2000].ljust(len(data), b"\0"))
    lab.broken("libtop.so", "file-truncated", "zeros")


def test_only_the_section_table_is_cut_off(lab):
    path = lab.gives("libtop.so", "f")
    os.truncate(path, path.stat().st_size - 500)
    lab.healthy("libtop.so")


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_no_section_headers(lab, style):
    lab.flags = [f"-Wl,--hash-style={style}"]
    drop_section_headers(lab.cxx("libdep.so", "namespace n { void f(int) {} void g() {} }"))
    for call, cause in [("g()", None), ("f(1L)", "signature-changed")]:
        source = f"namespace n {{ void f(long), g(); }} void top() {{ n::g(); n::{call}; }}"
        lab.cxx("link/libdep.so", "namespace n { void g() {} }")
        drop_section_headers(lab.cxx("libtop.so", source, "-Llink", "-ldep", *HERE))
        lab.broken("libtop.so", cause, "n::f(int)") if cause else lab.healthy("libtop.so")


def test_other_major_release(lab):
    lab.gives("gone/libdep.so.11.0", "dep", "-Wl,-soname,libdep.so.11.0")
    lab.gives("libdep.so.12.4.1", "dep", "-Wl,-soname,libdep.so.12")
    lab.calls("libtop.so", "dep", "gone/libdep.so.11.0", *HERE)
    shutil.rmtree(lab / "gone")
    lab.broken("libtop.so", "soname-mismatch", "libdep.so.11.0", "here is libdep.so.12.")


def test_libraries_of_one_old_release_make_one_finding(lab):
    for name in ["libone.so.2", "libtwo.so.2", "libone.so.3", "libtwo.so.3"]:
        lab.gives(name, "f", f"-Wl,-soname,{name}")
    lab.c("libtop.so", "int x;", "-Wl,--no-as-needed", "libone.so.2", "libtwo.so.2", *HERE)
    for path in lab.folder.glob("*.so.2"):
        path.unlink()
    lab.broken("libtop.so", "soname-mismatch", "libone.so.3", "libtwo.so.2: here is libtwo.so.3")


def test_missing_link_is_not_another_release(lab):
    lab.gives("libdep.so.3.1", "dep", "-Wl,-soname,libdep.so.3")
    lab.gives("libdepth.so.4", "depth")
    lab.calls("libtop.so", "dep", "libdep.so.3.1", *HERE)
    lab.paste(lab.broken("libtop.so", "library-not-found", "libdep.so.3.1"), "ln")
    lab.healthy("libtop.so")


def test_broken_link(lab):
    lab.gives("libdep.so", "dep")
    lab.calls("libtop.so", "dep", "-ldep", *HERE)
    (lab / "libdep.so").unlink()
    (lab / "libdep.so").symlink_to("libgone.so")
    lab.broken("libtop.so", "library-not-found", "libgone.so does not exist")


def test_missing_libraries_make_one_finding_and_their_symbols_none(lab):
    lab.gives("sdk/libone.so", "one")
    lab.gives("sdk/libtwo.so", "two")
    source = "int one(void), two(void); int top(void) { return one() + two(); }"
    lab.c("libtop.so", source, "-Lsdk", "-lone", "-ltwo")
    lab.paste(lab.broken("libtop.so", "library-not-found", "libone.so", "libtwo.so"), "export")
    lab.healthy("libtop.so")


@pytest.mark.parametrize("folder", ["it's $(touch x) `y`", "new\nline\x1b[31m\udcff"])
def test_odd_names_stay_text(lab, folder):
    lab.gives(f"{folder}/libdep.so", "dep")
    lab.calls("libtop.so", "dep", f"-L{folder}", "-ldep")
    finding = lab.broken("libtop.so", "library-not-found", folder)
    text = lab.run(lab.command, "doctor", "--python", sys.executable, "libtop.so", check=False)
    assert not re.search("[\x1b\udcff]|^line", text.stdout, re.MULTILINE)
    lab.paste(finding, "export")
    lab.healthy("libtop.so")
    assert not (lab / "x").exists()


def test_driver_stub_does_not_count(lab):
    lab.gives("stubs/libcuda.so", "cuInit", "-Wl,-soname,libcuda.so.1")
    lab.calls("libtop.so", "cuInit", "-Lstubs", "-lcuda", "-Wl,-z,nodefaultlib")
    lab.set_path("LD_LIBRARY_PATH", "stubs")
    if lab.really_loads("libtop.so").returncode == 0:
        pytest.skip("this machine has a driver outside the system's folders")
    lab.broken("libtop.so", "driver-missing", "libcuda.so.1", "--gpus")
    (lab / "stubs/libcuda.so.1").symlink_to("libcuda.so")
    assert "only a stub" in lab.healthy("libtop.so")["findings"][0]["summary"]


def versioned(lab, name, script, source="int dep(void) { return 1; } int other;"):
    lab.write("versions", script)
    lab.c(name, source, "-Wl,-soname,libdep.so,--version-script=versions")


@pytest.fixture
def needs_v2(lab):
    versioned(lab, "new/libdep.so", "V_1 { other; }; V_2 { dep; } V_1;")
    lab.calls("libtop.so", "dep", "new/libdep.so", RUNPATH + "$ORIGIN/here")


@pytest.mark.usefixtures("needs_v2")
def test_version_is_missing_or_shadowed(lab):
    versioned(lab, "here/libdep.so", "V_1 { dep; other; };")
    lab.broken("libtop.so", "symbol-version-missing", "V_2 for dep", "up to V_1")
    lab.set_path("LD_LIBRARY_PATH", "here", "new")
    lab.broken("libtop.so", "library-shadowed", "V_2", "new/libdep.so")


@pytest.mark.usefixtures("needs_v2")
def test_symbol_under_another_version(lab):
    versioned(lab, "here/libdep.so", "V_1 { dep; }; V_2 { other; } V_1;")
    lab.broken("libtop.so", "symbol-version-missing", "under version V_1")


@pytest.mark.usefixtures("needs_v2")
def test_version_without_the_symbol(lab):
    versioned(lab, "here/libdep.so", "V_2 { other; };", "int other;")
    lab.broken("libtop.so", "library-lacks-symbol", "dep, version V_2", "libdep.so")


@pytest.mark.usefixtures("needs_v2")
def test_library_that_defines_no_versions(lab):
    lab.c("here/libdep.so", "#include <unistd.h>\nint dep(void) { return getpid(); }")
    lab.healthy("libtop.so")
    lab.gives("here/libdep.so", "dep", "-nostdlib")
    assert lab.doctor("libtop.so")["loads"] is (lab.really_loads("libtop.so").returncode == 0)


@pytest.mark.parametrize(("version", "loads"), [("V_1", True), ("V_2", False)])
def test_plain_reference_to_a_symbol_kept_for_old_files(lab, version, loads):
    lab.gives("libdep.so", "dep")
    lab.calls("libtop.so", "dep", "-ldep", *HERE)
    source = f'int old(void) {{ return 1; }} asm(".symver old, dep@{version}");'
    versioned(lab, "libdep.so", "V_1 {}; V_2 {} V_1;", source)
    lab.healthy("libtop.so") if loads else lab.broken("libtop.so", "symbol-version-missing")


def tls_source(size, name="block"):
    return f"__thread char {name}[{size}]; char *get_{name}(void) {{ return {name}; }}"


@pytest.mark.parametrize("tunables", ["", "glibc.rtld.optional_static_tls=4096"])
def test_static_tls_limit_is_the_real_one(lab, tunables):
    lab.env["GLIBC_TUNABLES"] = tunables
    lab.c("libtop.so", tls_source(60000), "-ftls-model=initial-exec")
    finding = lab.broken("libtop.so", "static-tls-exhausted", "initial-exec")
    room = int(re.search(r"(\d+) bytes of the loader's reserve", words(finding))[1])
    lab.c("libtop.so", tls_source(room - 64), "-ftls-model=initial-exec")
    lab.healthy("libtop.so")
    lab.c("libtop.so", tls_source(room + 64), "-ftls-model=initial-exec")
    lab.paste(lab.broken("libtop.so", "static-tls-exhausted"), "export")
    lab.healthy("libtop.so")


def test_static_tls_adds_up(lab):
    lab.flags = ["-ftls-model=initial-exec"]
    lab.c("libdep.so", tls_source(1100, "first"))
    lab.c("libtop.so", tls_source(1100), "-Wl,--no-as-needed", "-ldep", *HERE)
    lab.broken("libtop.so", "static-tls-exhausted", "libdep.so also asks")


def test_static_tls_of_another_library(lab):
    lab.c("libdep.so", tls_source(60000))
    lab.healthy("libdep.so")
    source = "extern __thread char block[]; char *get(void) { return block; }"
    lab.c("libtop.so", source, "-ftls-model=initial-exec", "-ldep", *HERE)
    lab.broken("libtop.so", "static-tls-exhausted", "libdep.so needs 60000", "Rebuild libtop.so")


def test_executable_stack_is_noted(lab):
    for flag, noted in [("execstack", True), ("noexecstack", False)]:
        notes = lab.doctor(lab.gives("libtop.so", "f", "-z", flag))["notes"]
        assert any("executable stack" in note for note in notes) is noted


def test_program_is_judged_as_started(lab):
    lab.c("libdep.so", "int level = 1;" + tls_source(60000), "-ftls-model=initial-exec")
    source = "extern int level; int main() { return !level; }"
    lab.run("gcc", "-o", "app", "-xc", "-", "-ldep", *HERE, stdin=source)
    lab.run("./app")
    assert lab.doctor("app")["loads"] is True
    lab.gives("libdep.so", "other")
    assert "undefined symbol: level" in lab.run("./app", check=False).stderr
    assert "level" in lab.doctor("app")["findings"][0]["summary"]


def test_no_code_of_the_files_runs(lab):
    source = '#include <stdio.h>\n__attribute__((constructor)) void c() { fopen("ran", "w"); }'
    lab.c("libtop.so", source)
    lab.write("site/hook.pth", "import os; open('ran', 'w')")
    lab.write("site/sitecustomize.py", "open('ran', 'w')")
    lab.set_path("PYTHONPATH", "site")
    assert lab.doctor("libtop.so")["loads"] is True
    assert not (lab / "ran").exists()
    del lab.env["PYTHONPATH"]
    lab.healthy("libtop.so")
    assert (lab / "ran").exists()


@pytest.mark.parametrize("folder", ["lib", "my libs"])
@pytest.mark.parametrize("fix", ["export LD_PRELOAD", "export GLIBC_TUNABLES"])
def test_one_fix_makes_room_for_all_static_tls(lab, folder, fix):
    for i in range(4):
        source = f"__thread char block{i}[900]; char *get{i}(void) {{ return block{i}; }}"
        lab.c(f"{folder}/libtls{i}.so", source, "-ftls-model=initial-exec")
    flags = ["-Wl,--no-as-needed", f"-L{folder}", f"{RUNPATH}$ORIGIN/{folder}"]
    lab.c("libtop.so", "", *flags, *[f"-ltls{i}" for i in range(4)])
    lab.paste(lab.broken("libtop.so", "static-tls-exhausted"), fix)
    lab.healthy("libtop.so")


def test_release_in_the_middle_of_a_name(lab):
    lab.gives("libimage-1.so", "image")
    lab.calls("libtop.so", "image", "-limage-1", *HERE)
    (lab / "libimage-1.so").rename(lab / "libimage-2.so")
    lab.broken("libtop.so", "library-not-found", "libimage-2.so", "soname-mismatch")


def test_loop_of_links_ends_that_list_of_folders(lab):
    lab.gives("good/libdep.so", "dep")
    lab.calls("libtop.so", "dep", "-Lgood", "-ldep")
    lab.calls("libown.so", "dep", "-Lgood", "-ldep", RUNPATH + "$ORIGIN/good")
    (lab / "bad").mkdir()
    (lab / "bad/libdep.so").symlink_to("libdep.so")
    (lab / "loop").symlink_to("loop")
    lab.set_path("LD_LIBRARY_PATH", "loop", "good")
    lab.healthy("libtop.so")
    lab.env["LD_LIBRARY_PATH"] = "loop:good"
    lab.broken("libtop.so", "library-not-found", "loop of symbolic links")
    lab.set_path("LD_LIBRARY_PATH", "bad", "good")
    lab.healthy("libown.so")
    (command,) = lab.broken("libtop.so", "library-not-found", "loop of symbolic links")["commands"]
    lab.run(*command)
    lab.healthy("libtop.so")


def test_segment_that_is_not_page_aligned(lab):
    path = lab.gives("libdep.so", "dep")
    lab.calls("libtop.so", "dep", "-ldep", *HERE)
    data = bytearray(path.read_bytes())
    data[int.from_bytes(data[32:40], "little") + 56 + 8] += 0x40  # the second segment's offset
    path.write_bytes(data)
    lab.broken("libtop.so", "not-a-library", "libdep.so is damaged", "page-aligned", "patchelf")


def test_empty_driver_library(lab):
    driver = lab.gives("libcuda.so.1", "cuInit", "-Wl,-soname,libcuda.so.1")
    lab.calls("libtop.so", "cuInit", driver, *HERE)
    driver.write_bytes(b"")
    assert "disk" not in words(lab.broken("libtop.so", "not-a-library", "empty", "--gpus all"))


def test_executable_stack_is_judged_as_this_glibc_does(lab):
    lab.gives("libtop.so", "f", "-Wl,-z,execstack")
    if lab.really_loads("libtop.so").returncode:
        lab.broken("libtop.so", "executable-stack", "noexecstack")
    else:
        assert "glibc 2.41" in lab.healthy("libtop.so")["notes"][0]
