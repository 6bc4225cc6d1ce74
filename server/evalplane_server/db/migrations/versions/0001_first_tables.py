"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "demand",
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("regrades", sa.Boolean(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("subject_id", "pool", "regrades", name=op.f("demand_pk")),
    )
    op.create_table(
        "expiry_clock",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("checked_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("expiry_clock_pk")),
    )
    op.create_table(
        "failed_attempts",
        sa.Column("experiment_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("kind", sa.SmallInteger(), nullable=False),
        sa.Column("is_workers_word", sa.Boolean(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=True),
        sa.Column("output_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint(
            "experiment_id", "number", "attempt", name=op.f("failed_attempts_pk")
        ),
    )
    op.create_table(
        "feedback",
        sa.Column("id", _ID, nullable=False),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("sticky_key", sa.Text(), nullable=False),
        sa.Column("trace_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("feedback_pk")),
        sa.UniqueConstraint(
            "sticky_key",
            "trace_id",
            "name",
            "subject_id",
            name=op.f("feedback_sticky_key_trace_id_name_subject_id_unique"),
        ),
    )
    op.create_index(
        op.f("feedback_name_subject_id_id_index"),
        "feedback",
        ["name", "subject_id", "id"],
        unique=False,
    )
    op.create_index(
        op.f("feedback_sticky_key_subject_id_id_index"),
        "feedback",
        ["sticky_key", "subject_id", "id"],
        unique=False,
    )
    op.create_index(
        op.f("feedback_subject_id_id_index"), "feedback", ["subject_id", "id"], unique=False
    )
    op.create_index(
        op.f("feedback_trace_id_subject_id_id_index"),
        "feedback",
        ["trace_id", "subject_id", "id"],
        unique=False,
    )
    op.create_table(
        "input_splits",
        sa.Column("input_hash", sa.LargeBinary(), nullable=False),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("split", sa.SmallInteger(), nullable=False),
        sa.Column("arrived_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("input_hash", "subject_id", name=op.f("input_splits_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "items",
        sa.Column("id", _ID, nullable=False),
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("added_in", sa.BigInteger(), nullable=False),
        sa.Column("retired_in", sa.BigInteger(), nullable=True),
        sa.Column("split", sa.SmallInteger(), nullable=False),
        sa.Column("required", sa.Boolean(), nullable=False),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("input_hash", sa.LargeBinary(), nullable=False),
        sa.Column("content_hash", sa.LargeBinary(), nullable=False),
        sa.Column("draw", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("input_json", sa.Text(), nullable=False),
        sa.Column("expected_json", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("items_pk")),
    )
    op.create_index(op.f("items_dataset_id_id_index"), "items", ["dataset_id", "id"], unique=False)
    op.create_index(
        op.f("items_identity_dataset_id_index"), "items", ["identity", "dataset_id"], unique=False
    )
    op.create_table(
        "open_runs",
        sa.Column("experiment_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("stream_id", sa.BigInteger(), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("claimed_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("failures", sa.SmallInteger(), nullable=False),
        sa.Column("losses", sa.SmallInteger(), nullable=False),
        sa.Column("agent_failed", sa.Boolean(), nullable=False),
        sa.Column("rate_limited_since", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("experiment_id", "number", name=op.f("open_runs_pk")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("open_runs_experiment_id_due_at_index"),
        "open_runs",
        ["experiment_id", "due_at"],
        unique=False,
        postgresql_where=sa.text("due_at IS NOT NULL"),
        sqlite_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(op.f("open_runs_stream_id_index"), "open_runs", ["stream_id"], unique=False)
    op.create_table(
        "planned_items",
        sa.Column("experiment_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("item_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("experiment_id", "position", name=op.f("planned_items_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "projects",
        sa.Column("id", _ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("projects_pk")),
        sa.UniqueConstraint("name", name=op.f("projects_name_unique")),
    )
    op.create_table(
        "remains",
        sa.Column("pruned_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("pruned_id", name=op.f("remains_pk")),
    )
    op.create_table(
        "runs",
        sa.Column("experiment_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("status", sa.SmallInteger(), nullable=False),
        sa.Column("agent_failed", sa.Boolean(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("code_revision", sa.Text(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=True),
        sa.Column("output_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("scores_json", sa.Text(), nullable=False),
        sa.Column("comments_json", sa.Text(), nullable=True),
        sa.Column("output_json", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("experiment_id", "number", name=op.f("runs_pk")),
    )
    op.create_index(
        op.f("runs_experiment_id_status_number_index"),
        "runs",
        ["experiment_id", "status", "number"],
        unique=False,
        postgresql_where=sa.text("status = 2 OR status = 3"),
        sqlite_where=sa.text("status = 2 OR status = 3"),
    )
    op.create_table(
        "sessions",
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("sticky_key", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("is_beginning", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("subject_id", "sticky_key", name=op.f("sessions_pk")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("sessions_seen_at_index"), "sessions", ["seen_at"], unique=False)
    op.create_table(
        "spans",
        sa.Column("trace", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("span_id", sa.LargeBinary(), nullable=False),
        sa.Column("parent_id", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=False),
        sa.Column("failed", sa.Boolean(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("response_id", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=True),
        sa.Column("output_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("otlp", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("trace", "position", name=op.f("spans_pk")),
    )
    op.create_table(
        "trace_subjects",
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("trace", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("subject", "trace", "version", name=op.f("trace_subjects_pk")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("trace_subjects_trace_index"), "trace_subjects", ["trace"], unique=False)
    op.create_table(
        "traces",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", sa.BigInteger(), nullable=False),
        sa.Column("trace_id", sa.LargeBinary(), nullable=False),
        sa.Column("arrived_at", sa.Double(), nullable=False),
        sa.Column("split", sa.SmallInteger(), nullable=False),
        sa.Column("experiment_id", sa.BigInteger(), nullable=True),
        sa.Column("run", sa.BigInteger(), nullable=True),
        sa.Column("attempt", sa.Integer(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("span_count", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Boolean(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=True),
        sa.Column("output_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("traces_pk")),
        sa.UniqueConstraint(
            "trace_id", "project_id", name=op.f("traces_trace_id_project_id_unique")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("traces_arrived_at_index"), "traces", ["arrived_at"], unique=False)
    op.create_index(
        "traces_dev_index",
        "traces",
        ["project_id", "id"],
        unique=False,
        sqlite_where=sa.text("experiment_id + 0 IS NOT NULL AND split = 1"),
        postgresql_where=sa.text("experiment_id + 0 IS NOT NULL AND split = 1"),
    )
    op.create_index(
        op.f("traces_experiment_id_id_index"), "traces", ["experiment_id", "id"], unique=False
    )
    op.create_index(
        "traces_failed_index",
        "traces",
        ["project_id", "id"],
        unique=False,
        sqlite_where=sa.text("failed"),
        postgresql_where=sa.text("failed"),
    )
    op.create_index(
        "traces_holdout_index",
        "traces",
        ["project_id", "id"],
        unique=False,
        sqlite_where=sa.text("split = 2"),
        postgresql_where=sa.text("split = 2"),
    )
    op.create_index(
        op.f("traces_name_project_id_id_index"),
        "traces",
        ["name", "project_id", "id"],
        unique=False,
    )
    op.create_index(
        "traces_production_index",
        "traces",
        ["project_id", "id"],
        unique=False,
        sqlite_where=sa.text("experiment_id + 0 IS NULL"),
        postgresql_where=sa.text("experiment_id + 0 IS NULL"),
    )
    op.create_index(op.f("traces_session_id_index"), "traces", ["session", "id"], unique=False)
    op.create_table(
        "trial_sessions",
        sa.Column("trial_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("sticky_key", sa.Text(), nullable=False),
        sa.Column("on_candidate", sa.Boolean(), nullable=False),
        sa.Column("assigned_at", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("trial_id", "position", name=op.f("trial_sessions_pk")),
        sa.UniqueConstraint(
            "sticky_key", "trial_id", name=op.f("trial_sessions_sticky_key_trial_id_unique")
        ),
    )
    op.create_table(
        "uploaded_items",
        sa.Column("upload_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("line", sa.BigInteger(), nullable=False),
        sa.Column("named_split", sa.SmallInteger(), nullable=False),
        sa.Column("split", sa.SmallInteger(), nullable=False),
        sa.Column("required", sa.Boolean(), nullable=False),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("input_hash", sa.LargeBinary(), nullable=False),
        sa.Column("content_hash", sa.LargeBinary(), nullable=False),
        sa.Column("draw", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("input_json", sa.Text(), nullable=False),
        sa.Column("expected_json", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("upload_id", "position", name=op.f("uploaded_items_pk")),
    )
    op.create_table(
        "uploads",
        sa.Column("id", _ID, nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("uploads_pk")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "audit_events",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("audit_events_project_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("audit_events_pk")),
    )
    op.create_index(
        op.f("audit_events_project_id_id_index"), "audit_events", ["project_id", "id"], unique=False
    )
    op.create_index(
        op.f("audit_events_project_id_target_id_index"),
        "audit_events",
        ["project_id", "target", "id"],
        unique=False,
    )
    op.create_table(
        "keys",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", sa.Text(), nullable=False),
        sa.Column("prefix", sa.Text(), nullable=False),
        sa.Column("secret_hash", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("keys_project_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("keys_pk")),
        sa.UniqueConstraint("secret_hash", name=op.f("keys_secret_hash_unique")),
    )
    op.create_index(op.f("keys_project_id_index"), "keys", ["project_id"], unique=False)
    op.create_table(
        "policies",
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("toml", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("policies_project_id_fk")
        ),
        sa.PrimaryKeyConstraint("project_id", "subject_id", name=op.f("policies_pk")),
    )
    op.create_table(
        "prices",
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("input", sa.Double(), nullable=False),
        sa.Column("output", sa.Double(), nullable=False),
        sa.Column("cached_input", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("prices_project_id_fk")),
        sa.PrimaryKeyConstraint("project_id", "model", name=op.f("prices_pk")),
    )
    op.create_table(
        "streams",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("process", sa.BigInteger(), nullable=False),
        sa.Column("subjects", sa.Text(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("code_revision", sa.Text(), nullable=False),
        sa.Column("lease", sa.Double(), nullable=False),
        sa.Column("connected_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("streams_project_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("streams_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("streams_project_id_worker_index"), "streams", ["project_id", "worker"], unique=False
    )
    op.create_table(
        "subjects",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("versions", sa.Integer(), nullable=False),
        sa.Column("live_version", sa.Integer(), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("subjects_project_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("subjects_pk")),
        sa.UniqueConstraint("project_id", "name", name=op.f("subjects_project_id_name_unique")),
    )
    op.create_table(
        "webhooks",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("events", sa.Text(), nullable=False),
        sa.Column("secret", sa.LargeBinary(), nullable=False),
        sa.Column("last_failure", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("webhooks_project_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("webhooks_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("webhooks_project_id_index"), "webhooks", ["project_id"], unique=False)
    op.create_table(
        "agent_calls",
        sa.Column("agent_id", _ID, nullable=False),
        sa.Column("workflow_id", _ID, nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["subjects.id"], name=op.f("agent_calls_agent_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["workflow_id"], ["subjects.id"], name=op.f("agent_calls_workflow_id_fk")
        ),
        sa.PrimaryKeyConstraint("agent_id", "workflow_id", name=op.f("agent_calls_pk")),
    )
    op.create_table(
        "answers",
        sa.Column("key_id", _ID, nullable=False),
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("request_hash", sa.LargeBinary(), nullable=False),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name=op.f("answers_key_id_fk")),
        sa.PrimaryKeyConstraint("key_id", "request_id", name=op.f("answers_pk")),
    )
    op.create_index(op.f("answers_created_at_index"), "answers", ["created_at"], unique=False)
    op.create_table(
        "bootstraps",
        sa.Column("id", _ID, nullable=False),
        sa.Column("subject_id", _ID, nullable=False),
        sa.Column("content_hash", sa.LargeBinary(), nullable=False),
        sa.Column("content_json", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name=op.f("bootstraps_subject_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("bootstraps_pk")),
        sa.UniqueConstraint(
            "subject_id", "content_hash", name=op.f("bootstraps_subject_id_content_hash_unique")
        ),
    )
    op.create_table(
        "datasets",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("subject_id", _ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("holdout_fraction", sa.Double(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("dev_items", sa.BigInteger(), nullable=False),
        sa.Column("holdout_items", sa.BigInteger(), nullable=False),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("datasets_project_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name=op.f("datasets_subject_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("datasets_pk")),
        sa.UniqueConstraint("project_id", "name", name=op.f("datasets_project_id_name_unique")),
    )
    op.create_index(op.f("datasets_subject_id_index"), "datasets", ["subject_id"], unique=False)
    op.create_table(
        "outbox",
        sa.Column("id", _ID, nullable=False),
        sa.Column("webhook_id", _ID, nullable=False),
        sa.Column("event_id", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["webhook_id"], ["webhooks.id"], name=op.f("outbox_webhook_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("outbox_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("outbox_due_at_index"), "outbox", ["due_at"], unique=False)
    op.create_index(op.f("outbox_webhook_id_index"), "outbox", ["webhook_id"], unique=False)
    op.create_table(
        "sign_ins",
        sa.Column("secret_hash", sa.LargeBinary(), nullable=False),
        sa.Column("key_id", _ID, nullable=False),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name=op.f("sign_ins_key_id_fk")),
        sa.PrimaryKeyConstraint("secret_hash", name=op.f("sign_ins_pk")),
    )
    op.create_index(op.f("sign_ins_expires_at_index"), "sign_ins", ["expires_at"], unique=False)
    op.create_table(
        "trials",
        sa.Column("id", _ID, nullable=False),
        sa.Column("subject_id", _ID, nullable=False),
        sa.Column("proposal_id", sa.BigInteger(), nullable=False),
        sa.Column("is_watch", sa.Boolean(), nullable=False),
        sa.Column("state", sa.SmallInteger(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("candidate", sa.Integer(), nullable=False),
        sa.Column("baseline", sa.Integer(), nullable=False),
        sa.Column("share", sa.Double(), nullable=False),
        sa.Column("salt", sa.LargeBinary(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("window", sa.Double(), nullable=False),
        sa.Column("most_sessions", sa.BigInteger(), nullable=False),
        sa.Column("longest", sa.Double(), nullable=False),
        sa.Column("assigned", sa.BigInteger(), nullable=False),
        sa.Column("judged", sa.BigInteger(), nullable=False),
        sa.Column("tally_json", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["subject_id"], ["subjects.id"], name=op.f("trials_subject_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("trials_pk")),
    )
    op.create_index(op.f("trials_proposal_id_index"), "trials", ["proposal_id"], unique=False)
    op.create_index(
        op.f("trials_state_subject_id_index"), "trials", ["state", "subject_id"], unique=False
    )
    op.create_table(
        "versions",
        sa.Column("subject_id", _ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("revoked_in", sa.Integer(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("content_json", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name=op.f("versions_subject_id_fk")
        ),
        sa.PrimaryKeyConstraint("subject_id", "number", name=op.f("versions_pk")),
    )
    op.create_table(
        "experiments",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("subject_id", _ID, nullable=False),
        sa.Column("dataset_id", _ID, nullable=False),
        sa.Column("split", sa.SmallInteger(), nullable=False),
        sa.Column("candidate", sa.Integer(), nullable=False),
        sa.Column("baseline", sa.Integer(), nullable=True),
        sa.Column("pinned_subject_id", sa.BigInteger(), nullable=True),
        sa.Column("pinned_subject", sa.Text(), nullable=True),
        sa.Column("candidate_pin", sa.Integer(), nullable=True),
        sa.Column("baseline_pin", sa.Integer(), nullable=True),
        sa.Column("trials", sa.Integer(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("timeout", sa.Double(), nullable=False),
        sa.Column("seed", sa.BigInteger(), nullable=False),
        sa.Column("trace_key", sa.BigInteger(), nullable=False),
        sa.Column("policy_json", sa.Text(), nullable=False),
        sa.Column("required_items", sa.BigInteger(), nullable=False),
        sa.Column("item_count", sa.BigInteger(), nullable=False),
        sa.Column("largest_item", sa.Integer(), nullable=False),
        sa.Column("state", sa.SmallInteger(), nullable=False),
        sa.Column("state_reason", sa.Text(), nullable=False),
        sa.Column("cursor", sa.BigInteger(), nullable=False),
        sa.Column("run_limit", sa.BigInteger(), nullable=False),
        sa.Column("stamp", sa.BigInteger(), nullable=False),
        sa.Column("resumes", sa.Integer(), nullable=False),
        sa.Column("proposal_id", sa.BigInteger(), nullable=True),
        sa.Column("regraded_experiment_id", sa.BigInteger(), nullable=True),
        sa.Column("look_end", sa.BigInteger(), nullable=True),
        sa.Column("looked_at_items", sa.BigInteger(), nullable=False),
        sa.Column("run_budget", sa.BigInteger(), nullable=True),
        sa.Column("cost_budget", sa.Double(), nullable=True),
        sa.Column("claims", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.Column("costed_claims", sa.BigInteger(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("running_since", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name=op.f("experiments_dataset_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("experiments_project_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name=op.f("experiments_subject_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("experiments_pk")),
        sa.UniqueConstraint("trace_key", name=op.f("experiments_trace_key_unique")),
    )
    op.create_index(op.f("experiments_ended_at_index"), "experiments", ["ended_at"], unique=False)
    op.create_index(
        op.f("experiments_project_id_id_index"), "experiments", ["project_id", "id"], unique=False
    )
    op.create_index(
        op.f("experiments_proposal_id_index"), "experiments", ["proposal_id"], unique=False
    )
    op.create_index(
        op.f("experiments_regraded_experiment_id_index"),
        "experiments",
        ["regraded_experiment_id"],
        unique=False,
    )
    op.create_index(op.f("experiments_state_index"), "experiments", ["state"], unique=False)
    op.create_index(
        op.f("experiments_subject_id_id_index"), "experiments", ["subject_id", "id"], unique=False
    )
    op.create_table(
        "holdout_uses",
        sa.Column("subject_id", _ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("experiment_id", _ID, nullable=False),
        sa.Column("taken_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"], ["experiments.id"], name=op.f("holdout_uses_experiment_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name=op.f("holdout_uses_subject_id_fk")
        ),
        sa.PrimaryKeyConstraint("subject_id", "number", name=op.f("holdout_uses_pk")),
        sa.UniqueConstraint("experiment_id", name=op.f("holdout_uses_experiment_id_unique")),
    )
    op.create_table(
        "prepared",
        sa.Column("experiment_id", _ID, nullable=False),
        sa.Column("resumes", sa.Integer(), nullable=False),
        sa.Column("score_names", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
            name=op.f("prepared_experiment_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("experiment_id", "resumes", name=op.f("prepared_pk")),
    )
    op.create_table(
        "proposals",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("subject_id", _ID, nullable=False),
        sa.Column("key_id", _ID, nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("aim", sa.SmallInteger(), nullable=False),
        sa.Column("hold", sa.Boolean(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("policy_json", sa.Text(), nullable=False),
        sa.Column("state", sa.SmallInteger(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("base", sa.Integer(), nullable=False),
        sa.Column("candidate", sa.Integer(), nullable=False),
        sa.Column("live_seen", sa.Integer(), nullable=False),
        sa.Column("submitted_change", sa.LargeBinary(), nullable=False),
        sa.Column("change", sa.LargeBinary(), nullable=False),
        sa.Column("experiment_id", _ID, nullable=True),
        sa.Column("active_experiment_id", _ID, nullable=True),
        sa.Column("has_failed_trial", sa.Boolean(), nullable=False),
        sa.Column("is_draft", sa.Boolean(), nullable=False),
        sa.Column("has_looked", sa.Boolean(), nullable=False),
        sa.Column("findings", sa.LargeBinary(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=False),
        sa.Column("decided_at", sa.Double(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["active_experiment_id"],
            ["experiments.id"],
            name=op.f("proposals_active_experiment_id_fk"),
        ),
        sa.ForeignKeyConstraint(
            ["experiment_id"], ["experiments.id"], name=op.f("proposals_experiment_id_fk")
        ),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name=op.f("proposals_key_id_fk")),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("proposals_project_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name=op.f("proposals_subject_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("proposals_pk")),
    )
    op.create_index(op.f("proposals_change_index"), "proposals", ["change"], unique=False)
    op.create_index(
        op.f("proposals_project_id_id_index"), "proposals", ["project_id", "id"], unique=False
    )
    op.create_index(op.f("proposals_state_index"), "proposals", ["state"], unique=False)
    op.create_index(
        op.f("proposals_subject_id_id_index"), "proposals", ["subject_id", "id"], unique=False
    )
    op.create_index(
        op.f("proposals_submitted_change_index"), "proposals", ["submitted_change"], unique=False
    )
    op.create_table(
        "rankings",
        sa.Column("experiment_id", _ID, nullable=False),
        sa.Column("resumes", sa.Integer(), nullable=False),
        sa.Column("score", sa.Text(), nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("places", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
            name=op.f("rankings_experiment_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "experiment_id", "resumes", "score", "part", name=op.f("rankings_pk")
        ),
    )
    op.create_table(
        "reports",
        sa.Column("experiment_id", _ID, nullable=False),
        sa.Column("unsealed", sa.Boolean(), nullable=False),
        sa.Column("resumes", sa.Integer(), nullable=False),
        sa.Column("looked_at_items", sa.BigInteger(), nullable=False),
        sa.Column("report", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"], ["experiments.id"], name=op.f("reports_experiment_id_fk")
        ),
        sa.PrimaryKeyConstraint(
            "experiment_id", "unsealed", "resumes", "looked_at_items", name=op.f("reports_pk")
        ),
    )
