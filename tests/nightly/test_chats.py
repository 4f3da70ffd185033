from contextlib import ExitStack
from typing import get_args

import pytest

from kitbuild.commands.nightly import chats, posting
from kitbuild.commands.nightly.model import Webhook, WebhookKind
from tests.support.chat_stand_ins import PATHS, TOKEN, chat_group
from tests.support.nightly_harness import TRACKED

LINK = "https://example.org/nightly/?a=1&b=2"
SECRET = "SECs1gning+/密"


@pytest.fixture
def open_group(monkeypatch):
    def open_group(kind):
        group = stack.enter_context(chat_group(kind))
        monkeypatch.setenv("HOOK", group.url)
        return group

    with ExitStack() as stack:
        yield open_group


def send(kind, *lines, **keys):
    return posting.send(Webhook(env="HOOK", service=kind, **keys), chats.Message(lines or ["hi"], LINK, {}))


def test_a_refused_message_is_a_warning_and_arrives_the_next_night(harness, open_group, monkeypatch):
    group = open_group("feishu")
    group.secret = SECRET
    harness.configure(TRACKED + f"webhook: {{env: HOOK, kind: feishu, secret_env: SIGN, link: '{LINK}'}}")
    harness.make("exit 1")
    monkeypatch.setenv("SIGN", "an0ther-secret")
    assert not harness.night(1)["webhook"]["sent"]
    assert "refused the message with code 19021: sign match fail" in harness.warnings[-1]
    monkeypatch.setenv("SIGN", f"{SECRET}\n")
    assert harness.night(1)["webhook"] == {"sent": True, "problem": None}
    (text,) = group.shown
    assert text.splitlines()[1:] == ["demo broke: step 'make' exited with status 1", LINK]
    assert not [each for each in (SECRET, "an0ther", TOKEN) if each in harness.all_text()]


@pytest.mark.parametrize("kind", PATHS)
def test_the_text_arrives_without_credentials(open_group, kind):
    group = open_group(kind)
    assert send(kind, "鲲鹏: 1 failed", "git@host:a & https://me:pw@example.org/\udcff") is None
    assert group.shown == [f"鲲鹏: 1 failed\ngit@host:a & https://example.org/?\n{LINK}"]


@pytest.mark.parametrize("kind", PATHS)
def test_text_is_never_markup(open_group, kind):
    group = open_group(kind)
    send(kind, '<at user_id="all">a</at> <@all> <!channel> @all 请@所有人 <http://a|b> [a](http://b) *c* &lt')
    assert (len(group.shown), group.markup) == (1, [])


@pytest.mark.parametrize("filler", ["鲲", "😀", '"', "&", "<"])
@pytest.mark.parametrize(
    ("kind", "limit"), [("feishu", 20e3), ("dingtalk", 20e3), ("wecom", 2048), ("slack", 40e3)]
)
def test_a_long_message_is_cut_and_keeps_its_link(open_group, monkeypatch, kind, limit, filler):
    group = open_group(kind)
    monkeypatch.setenv("SIGN", SECRET)
    assert send(kind, "head", filler * 50_000, secret_env="SIGN" if chats.KINDS[kind].sign else "") is None
    head, cut, link = group.shown[0].splitlines()
    assert (head, cut[-1], link, group.markup) == ("head", "…", LINK, [])
    assert len(set(cut[:-1])) == 1 and len(cut) > limit / 6


def test_a_message_that_just_fits_is_whole(open_group):
    group = open_group("wecom")
    text = "a" * (2046 - len(LINK))
    assert send("wecom", text) is None
    assert group.shown == [f"{text}\n{LINK}"]


@pytest.mark.parametrize(("kind", "code"), [("feishu", 19021), ("dingtalk", 310000)])
def test_only_the_right_signature_is_taken(open_group, monkeypatch, kind, code):
    group = open_group(kind)
    group.secret = SECRET
    if kind == "dingtalk":
        monkeypatch.setenv("HOOK", f"{group.url}&timestamp=1&sign=stale")
    assert f"code {code}: sign" in send(kind)
    assert send(kind, secret_env="SIGN") == "$SIGN does not contain the signing secret"
    monkeypatch.setenv("SIGN", "wrong")
    assert f"code {code}: sign" in send(kind, secret_env="SIGN")
    assert "only for a webhook of kind feishu or dingtalk" in send(None, secret_env="SIGN")
    monkeypatch.setenv("SIGN", SECRET)
    assert send(kind, secret_env="SIGN") is None
    assert len(group.shown) == 1


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("feishu", "19002: params error"),
        ("dingtalk", "310000: keywords"),
        ("wecom", "40008: invalid message"),
    ],
)
def test_a_service_that_refuses_the_generic_json_is_heard(open_group, kind, said):
    open_group(kind)
    assert said in send(None)


@pytest.mark.parametrize(
    ("kind", "answer", "problem"),
    [
        (None, (200, {"ok": False, "error": "no_team"}), "refused the message: no_team"),
        (None, (200, {"StatusCode": 9, "StatusMessage": "no"}), "refused the message with code 9: no"),
        (
            None,
            (200, {"errcode": "-1", "errmsg": "系统\n\x1b繁忙"}),
            "refused the message with code -1: 系统 繁忙",
        ),
        (None, (200, {"code": 1, "msg": f"bad {TOKEN}"}), "refused the message with code 1: bad ***"),
        (None, (200, {"code": 0, "ok": True}), None),
        (None, (200, {"code": "accepted"}), None),
        (None, (200, {"code": 200}), None),
        ("wecom", (200, {"errcode": 200}), "refused the message with code 200"),
        (None, (200, [1]), None),
        (None, (200, "<html>"), None),
        ("wecom", (200, "<html>"), "answered 200, but did not confirm the message"),
        ("feishu", (400, {"code": 9499, "msg": "Bad Request"}), "answered 400 with code 9499: Bad Request"),
        ("slack", (410, "channel_is_archived"), "answered 410: channel_is_archived"),
    ],
)
def test_answers(open_group, kind, answer, problem):
    open_group(kind or "feishu").answer = answer
    assert send(kind) == (problem and f"the server {problem}")


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("https://open.feishu.cn/open-apis/bot/v2/hook/x", "feishu"),
        ("https://OPEN.larksuite.com:443/open-apis/bot/v2/hook/x", "feishu"),
        ("https://oapi.dingtalk.com/robot/send?access_token=x", "dingtalk"),
        ("https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=x", "wecom"),
        ("https://hooks.slack.com/services/x", "slack"),
        ("https://hooks.slack.com/triggers/x", "generic"),
        ("https://open.feishu.cn.example.org/x", "generic"),
        ("https://open.feishu.cn@example.org/open.feishu.cn/", "generic"),
    ],
)
def test_the_address_gives_the_kind(url, kind):
    assert chats.kind_of(url) == kind


def test_the_file_can_name_every_kind():
    assert set(get_args(WebhookKind)) == set(chats.KINDS)


def test_the_generic_json_is_that_of_format_1():
    message = chats.Message(["<鲲> & @all"], "", {"name": "n", "events": ["http://me:pw@a/"]})
    assert chats.KINDS["generic"].request("http://a/", "", message)[1] == (
        rb'{"format": 1, "text": "&lt;\u9cb2&gt; & @all", "name": "n", "events": ["http://a/"]}'
    )
