"""The manual as MkDocs builds it."""

import html
import inspect
import re
import sys

import pytest
from support import PATIENCE, ROOT
from support.commands import outcome

import skiff

pytestmark = pytest.mark.not_in_guest


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A strict build, which fails on a broken link or anchor, and on a page that the nav lacks."""
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-P", "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    result = outcome(*command, cwd=ROOT, timeout=5 * PATIENCE)
    assert result.returncode == 0, result.stderr
    return folder


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.read_text())).split())


def test_the_reference_has_every_public_name(site):
    pages = "".join(page.read_text() for page in site.glob("reference/python-*.html"))
    names = {*skiff.__all__, "dask.Backend", "torch.zeros", "daemon.local_daemon"} - {"__version__"}
    assert [name for name in names if f'id="skiff.{name}"' not in pages] == []


def test_compiled_classes_have_their_docstrings_and_the_stubs_types(site):
    text = text_of(site / "reference/python-windows.html")
    assert "wait(timeout: float | None = None) -> int | None" in text
    for member in (skiff.RemoteWindow, skiff.RemoteWindow.path_reason, skiff.Window.wait):
        first_line = inspect.getdoc(member).splitlines()[0]
        assert first_line.replace("`", "") in text


def test_inherited_methods_have_their_docstrings(site):
    text = " ".join(map(text_of, site.glob("reference/python-*.html")))
    assert inspect.getdoc(skiff.Listener.register).splitlines()[0].replace("`", "") in text


def test_batches_and_chains_list_the_methods_that_they_share(site):
    pages = "".join(page.read_text() for page in site.glob("reference/python-*.html"))
    names = [f"{kind}.{method}" for kind in ("Batch", "Chain") for method in ("write", "run")]
    assert [name for name in names if f'id="skiff.{name}"' not in pages] == []


def test_a_docstrings_sections_are_laid_out(site):
    pages = site.glob("reference/python-*.html")
    raw = re.compile("<p>(Args|Returns|Raises):")
    assert [page.name for page in pages if raw.search(page.read_text())] == []


def test_a_link_to_a_source_file_leads_to_its_text(site):
    assert 'href="../source/include/skiff_door.h.html"' in (site / "how-to/daemon.html").read_text()
    assert "#ifndef SKIFF_DOOR_H" in text_of(site / "source/include/skiff_door.h.html")


def test_the_readmes_links_lead_to_files():
    targets = re.findall(r"\]\(([^#)]+)", (ROOT / "README.md").read_text())
    assert [target for target in targets if not (ROOT / target).exists()] == []
