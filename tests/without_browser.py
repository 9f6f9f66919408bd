"""Opening a page with Streamlit's own test driver."""

from streamlit.testing.v1 import AppTest

from explorer.paths import APP


def opened(page, **link):
    app = AppTest.from_file(str(APP / "app.py"), default_timeout=120).switch_page(f"pages/{page}_page.py")
    app.query_params.update({name: str(value) for name, value in link.items()})
    app.run()
    assert not app.exception and not app.error, link
    assert not [warning.value for warning in app.warning if "not on offer" in warning.value], link
    return app


def shown(page, **link):
    app = opened(page, **link)
    return " ".join(element.value for element in (*app.markdown, *app.caption, *app.info)).replace("\\", "")
