import http.client
import socket
import sys
import types

import polars as pl
import pytest

import downslope as ds
from downslope.cli import main


@pytest.fixture(scope="module")
def explorer():
    with ds.explore(port=0, browser=False, block=False) as running:
        yield running


def ask(explorer, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", explorer.port)
    connection.request("GET", "/_dash-layout", headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_it_answers_only_under_its_own_name(explorer):
    assert explorer._server.socket.getsockname()[0] == "127.0.0.1"
    assert ask(explorer) == ask(explorer, Host=f"localhost:{explorer.port}") == 200
    assert ask(explorer, Host="elsewhere.invalid") == ask(explorer, Host="127.0.0.1.invalid") == 403
    assert ask(explorer, Origin="http://elsewhere.invalid") == 403


def test_a_bad_table_or_port_is_refused_in_the_terminal(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("size,price\n1,3\n2,5\n4,6\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            ([str(tmp_path / "t.csv"), "--target", "prize"], "Did you mean 'price'"),
            (["--target", "price"], "need a table"),
            (["--port", str(taken.getsockname()[1])], "can't be used"),
        ]:
            with pytest.raises(SystemExit) as stopped:
                main(["explore", "--no-browser", *arguments])
            assert stopped.value.code == 2 and message in capsys.readouterr().err


def test_in_a_notebook_it_shows_itself_and_does_not_block(monkeypatch, capsys):
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    with ds.explore(pl.DataFrame({"a": [1, 2, 4], "b": [2.0, 5, 7]}), target="b", port=0) as running:
        assert f'<iframe src="{running.url}"' in running._repr_html_() and ask(running) == 200
        assert running.url in capsys.readouterr().out  # for a cell that doesn't end with it
