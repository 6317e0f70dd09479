import pytest
from playwright.sync_api import expect

import packline
from tests.support.browser import browsing
from tests.support.commands import succeeds
from tests.support.data import photo
from tests.support.sources import write
from tests.support.viewing import run_as_given, viewing

HOSTILE = "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>"


def by_mouse(page):
    page.get_by_label("Class").first.select_option("dog")
    expect(page.locator("#status")).to_have_text("3 of 73 records.")
    page.get_by_role("button", name="Enlarge dog/1.jpg").click()
    yield
    page.locator("#mark").check()
    page.get_by_role("button", name="Close").click()


def by_keyboard(page):
    press = page.keyboard.press
    for key in ("Tab", "Tab", "Tab", "d"):
        press(key)
    expect(page.locator("#status")).to_have_text("3 of 73 records.")
    for key in ("Shift+Tab", "Shift+Tab", "Enter", "ArrowRight", "ArrowRight", "Enter"):
        press(key)
    expect(page.locator("#title")).to_have_text("dog/2.jpg")
    press("ArrowLeft")
    yield
    press("x")
    press("Escape")
    expect(page.get_by_role("button", name="Enlarge dog/1.jpg")).to_be_focused()


@pytest.mark.parametrize(("use", "width"), [(by_mouse, 1300), (by_mouse, 375), (by_keyboard, 1300)])
def test_filter_enlarge_exclude_and_see_it_gone(server, tmp_path, use, width):
    names = [*(f"cat/{number}.jpg" for number in range(70)), *(f"dog/{number}.jpg" for number in range(3))]
    source = write(
        tmp_path / "my pets", {name: photo(seed) for seed, name in enumerate(names)} | {"dog/1.txt": HOSTILE}
    )
    succeeds("pack", source, "-o", out := tmp_path / "out", "--size", 32)
    with viewing(out) as client, browsing(client.origin) as page:
        asked, errors = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)
        page.set_viewport_size({"width": width, "height": 700})
        page.goto("/")
        expect(page.locator("#status")).to_have_text("73 records.")
        for _ in use(page):
            expect(page.locator("#title")).to_have_text("dog/1.jpg")
            expect(page.locator("dialog dl")).to_contain_text(HOSTILE)
            expect(page.locator("dialog dl")).to_contain_text(str(source))
            assert 300 < page.locator("dialog img").bounding_box()["width"] < width
        expect(page.locator("#count")).to_have_text("1 marked")
        assert (tmp_path / "out.exclude.txt").read_text() == "dog/1.jpg\n"
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        expect(page).to_have_url("/?class=dog")
        page.reload()
        expect(page.get_by_label("Exclude dog/1.jpg")).to_be_checked()
        expect(page.locator("#count")).to_have_text("1 marked")
        assert run_as_given(page.inner_text("#command"))["excluded"] == 1
        page.reload()
        expect(page.locator(".name")).to_have_text(["dog/0.jpg", "dog/2.jpg"])
        expect(page.locator("#marks")).to_be_hidden()
        assert "dog/1.jpg" not in packline.table(out)["id"].to_pylist()

        page.goto("/")
        expect(page.locator(".tile").first).to_be_visible()
        page.locator("#end").scroll_into_view_if_needed()
        expect(page.locator(".tile")).to_have_count(72)
        assert page.title() == "out: packline view" and not errors
        assert all(url.startswith((client.origin, "data:")) for url in asked)
