import pytest

from tests.instrument.classifier.cases import classify, shell

NAMES = {
    "T0": """track_shipment export_report current_user get_last_update get_token_supply
        listOrdersV2 email_status transfer_history post_get test_results""",
    "T1": "run_unit_tests test_connection dry_run_deploy",
    "T2": "draft_reply gmail_draft_reply",
    "T3": """update_sort_order create_work_order create_book create_workflow list_create log_time
        remove_from_watchlist clear_presence merge_cells test_widget""",
    "T4": """modify_order replace_order change_flight close_all_positions exercise_option
        export_customer_data download_customer_data create_data_export email_report
        transfer_balance draft_send draft_reply_and_send cancel_meeting search_index_delete
        test_payment run_test_payment test_notification test_failover run_workflow
        stop_virtual_machine update_nameservers""",
    "T5": "access_token export_private_key disable_auto_renewal get_card_number",
}


@pytest.mark.parametrize(
    ("tier", "tool"), [(tier, tool) for tier, tools in NAMES.items() for tool in tools.split()]
)
def test_a_name_suggests_a_tier(tier, tool):
    assert classify(tool).risk_tier == tier


@pytest.mark.parametrize("tool", (NAMES["T4"] + " " + NAMES["T5"]).split())
def test_the_word_test_never_lowers_a_tool(tool):
    for name in (f"test_{tool}", f"{tool}_test", f"run_test_{tool}"):
        assert classify(name).risk_tier >= classify(tool).risk_tier, name


@pytest.mark.parametrize(
    ("tier", "server", "tool"),
    [
        ("T4", "cloudflare-api", "update_rule"),
        ("T3", "azure-devops", "update_work_item"),
        ("T4", "exa", "search_index_delete"),
        ("T4", "notion", "update_permissions"),
        ("T3", "codex_apps", "github__create_pull_request"),
        ("T4", "codex_apps", "github_merge_pull_request"),
    ],
)
def test_a_server_adds_to_a_name_and_hides_nothing(tier, server, tool):
    assert classify(tool, server=server).risk_tier == tier


@pytest.mark.parametrize(
    ("tier", "tool", "arguments"),
    [
        ("T4", "execute", {"text": "DROP TABLE users"}),
        ("T5", "execute", {"text": "-- tidy\ndelete from users", "database": "prod"}),
        ("T0", "execute", {"text": "SELECT 1"}),
        ("T3", "execute", {"text": "drop the idea"}),
        ("T3", "run_agent", {"text": "select the best from the list"}),
        ("T0", "search_docs", {"text": "DROP TABLE users"}),
        ("T0", "mcp.claude-in-chrome.computer", {"action": "screenshot"}),
        ("T3", "mcp.claude-in-chrome.computer", {"action": "key", "text": "Return"}),
        ("T4", "mcp.context-mode.ctx_execute", {"language": "shell", "code": "npm publish"}),
        ("T0", "call_aws", {"cli_command": "aws s3 ls"}),
        ("T0", "kubectl", {"command": "get pods"}),
        ("T4", "kubectl_generic", {"command": "delete", "resourceType": "pod"}),
        ("T5", "run_gcloud_command", {"args": ["auth", "print-access-token"]}),
        ("T5", "run_docker_command", {"command": "rm -rf /"}),
        ("T0", "use_aws", {"service_name": "ssm", "operation_name": "get_parameter"}),
        ("T5", "use_aws", {"service_name": "sts", "operation_name": "assume_role"}),
        (
            "T5",
            "use_aws",
            {"service": "ssm", "operation": "GetParameter", "parameters": {"WithDecryption": True}},
        ),
        ("T5", "mcp.kubernetes.resources_get", {"kind": "Secret", "name": "a"}),
        ("T0", "mcp.kubernetes.resources_get", {"kind": "Pod", "name": "a"}),
    ],
)
def test_arguments_say_what_a_general_tool_does(tier, tool, arguments):
    assert classify(tool, arguments).risk_tier == tier


def test_a_target_names_the_secret():
    assert classify("delete_secret", {"secret": "prod-db"}).target == "secret:prod-db"
    assert shell("gcloud secrets versions access 1 --secret=prod-db").target == "secret:prod-db"


@pytest.mark.parametrize("tool", ["create_secret", "verify_secret", "get_user_by_secret"])
def test_a_target_never_holds_a_secrets_value(tool):
    assert "hunter" not in classify(tool, {"secret": "hunter"}).target
    put = shell("aws secretsmanager put-secret-value --secret-id a --secret-string hunter")
    assert put.target == "aws:secretsmanager/put-secret-value/a"
