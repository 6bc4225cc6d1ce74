# No proposal is made here, so nothing is ever sent to these.
URL = "https://hooks.invalid/evalplane"
PLAIN_URL = "http://hooks.invalid/evalplane"


def test_secret_is_printed_alone_and_once(cli, plane):
    secret = cli(f"webhook create {URL} --event proposal.waiting").out.strip()

    (listed,) = cli("webhook list --json").json
    assert secret.startswith("whsec_")
    assert (listed["url"], listed["events"]) == (URL, ["proposal.waiting"])
    assert secret not in cli("webhook list").out + str(listed)
    assert cli(f"webhook delete {listed['id']}").code == 0
    assert "No webhooks" in cli("webhook list").err


def test_plain_http_needs_insecure(cli, plane):
    assert "insecure" in cli(f"webhook create {PLAIN_URL}").error
    assert cli(f"webhook create {PLAIN_URL} --insecure --json").json["webhook"]["url"] == PLAIN_URL
