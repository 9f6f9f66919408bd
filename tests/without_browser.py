"""Opening a page with Streamlit's own test driver."""

from streamlit.testing.v1 import AppTest

from explorer.paths import APP


def opened(page, sections=(), **link):
    """`sections` are the keys of the expanders to open."""
    app = AppTest.from_file(str(APP / "app.py"), default_timeout=120).switch_page(f"pages/{page}_page.py")
    app.query_params.update({name: str(value) for name, value in link.items()})
    for key in sections:
        app.session_state[key] = True
    app.run()
    assert not app.exception and not app.error, link
    assert not [warning.value for warning in app.warning if "not on offer" in warning.value], link
    return app


def shown(page, **link):
    app = opened(page, **link)
    said = [element.value for element in (*app.subheader, *app.markdown, *app.caption, *app.info)]
    return " ".join([*said, *(table.proto.body for table in app.get("html"))]).replace("\\", "")
