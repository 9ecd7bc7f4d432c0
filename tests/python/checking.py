"""What the checker's tests share."""

import linecache

import numpy as np

import tilewright as tw
from support import NUMPY

BY_HAND = {"npuir.disable_hivm_auto_inject_sync": True}
SINGLE_BUFFERS = {"npuir.enable_auto_multi_buffer": False}


def inputs_of(kernel):
    """Small whole numbers, no two rows alike."""
    random = np.random.default_rng(0)
    return [random.integers(1, 9, p.shape).astype(NUMPY[p.dtype]) for p in kernel.inputs]


def checked(program, *arguments, chip="910b", **options):
    kernel = tw.compile(program, **options)
    return tw.check(kernel, *arguments or inputs_of(kernel), chip=chip)


def line_of(finding):
    return linecache.getline(finding.file, finding.line)


def only(report, kind, source, severity="error"):
    """The one finding of its severity. It must be of this kind, at a line that holds `source`."""
    found = [finding for finding in report.findings if finding.severity == severity]
    assert [finding.kind for finding in found] == [kind], report
    assert source in line_of(found[0]), report
    return found[0]


def assert_names(finding, source):
    """The message names a second line, which holds `source`."""
    assert source in linecache.getline(finding.other_file, finding.other_line), finding
    assert f"{finding.other_file}:{finding.other_line}" in finding.message


def assert_clean(report):
    assert [finding for finding in report.findings if finding.kind != "performance"] == [], report
