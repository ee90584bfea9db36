from uuid import uuid4

from tortoise import fields, migrations
from tortoise.fields.base import OnDelete
from tortoise.indexes import Index
from tortoise.migrations import operations as ops
from tortoise.migrations.constraints import CheckConstraint

from payments.models import Status


class Migration(migrations.Migration):
    initial = True

    operations = [
        ops.CreateModel(
            name="Balance",
            fields=[
                ("account_id", fields.UUIDField(primary_key=True, default=uuid4, unique=True, db_index=True)),
                ("amount", fields.BigIntField(db_default=0)),
                ("held", fields.BigIntField(db_default=0)),
            ],
            options={
                "table": "balance",
                "app": "payments",
                "pk_attr": "account_id",
                "table_description": "`amount` is the sum of the account's entries; `held` is the part of it that is reserved.",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="Payment",
            fields=[
                ("id", fields.UUIDField(primary_key=True, default=uuid4, unique=True, db_index=True)),
                ("account_id", fields.UUIDField(db_index=True)),
                ("by_agent", fields.BooleanField()),
                (
                    "status",
                    fields.CharEnumField(
                        default=Status.PENDING,
                        db_index=True,
                        description="PENDING: pending\nCREDITED: credited\nVOID: void\nEXPIRED: expired",
                        enum_type=Status,
                        max_length=8,
                    ),
                ),
                ("network", fields.CharField(max_length=32)),
                ("asset", fields.CharField(max_length=42)),
                ("payer", fields.CharField(max_length=42)),
                ("nonce", fields.CharField(max_length=66)),
                ("pay_to", fields.CharField(max_length=42)),
                ("amount", fields.BigIntField()),
                ("valid_after", fields.BigIntField()),
                ("valid_before", fields.BigIntField()),
                ("signature", fields.TextField(unique=False)),
                ("first_block", fields.BigIntField()),
                ("submit_at", fields.DatetimeField(auto_now=False, auto_now_add=False)),
                ("transaction", fields.CharField(null=True, max_length=66)),
                ("created_at", fields.DatetimeField(auto_now=False, auto_now_add=True)),
            ],
            options={
                "table": "payment",
                "app": "payments",
                "unique_together": (("network", "asset", "payer", "nonce"),),
                "pk_attr": "id",
                "table_description": "An account's claim on one EIP-3009 authorization. Never deleted, so never credited twice.",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="Entry",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("account_id", fields.UUIDField()),
                ("amount", fields.BigIntField()),
                ("balance", fields.BigIntField()),
                ("reason", fields.TextField(unique=False)),
                (
                    "payment",
                    fields.OneToOneField(
                        "payments.Payment",
                        source_field="payment_id",
                        null=True,
                        db_constraint=True,
                        to_field="id",
                        related_name="entry",
                        on_delete=OnDelete.RESTRICT,
                    ),
                ),
                ("created_at", fields.DatetimeField(auto_now=False, auto_now_add=True)),
            ],
            options={
                "table": "ledger_entry",
                "app": "payments",
                "indexes": [Index(fields=["account_id", "id"])],
                "pk_attr": "id",
                "table_description": "One line of the ledger. A trigger refuses to change or delete it.",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="Reservation",
            fields=[
                ("id", fields.UUIDField(primary_key=True, default=uuid4, unique=True, db_index=True)),
                ("account_id", fields.UUIDField()),
                ("remaining", fields.BigIntField()),
                ("expires_at", fields.DatetimeField(auto_now=False, auto_now_add=False)),
            ],
            options={"table": "reservation", "app": "payments", "pk_attr": "id"},
            bases=["Model"],
        ),
        ops.CreateModel(
            name="SignInNonce",
            fields=[
                ("nonce", fields.CharField(primary_key=True, unique=True, db_index=True, max_length=32)),
                ("expires_at", fields.DatetimeField(db_index=True, auto_now=False, auto_now_add=False)),
            ],
            options={"table": "sign_in_nonce", "app": "payments", "pk_attr": "nonce"},
            bases=["Model"],
        ),
        ops.CreateModel(
            name="Wallet",
            fields=[
                ("address", fields.CharField(primary_key=True, unique=True, db_index=True, max_length=42)),
                ("account_id", fields.UUIDField(db_index=True)),
                ("created_at", fields.DatetimeField(auto_now=False, auto_now_add=True)),
            ],
            options={"table": "wallet", "app": "payments", "pk_attr": "address"},
            bases=["Model"],
        ),
        # CreateModel does not create the check constraints in its options.
        ops.AddConstraint("Balance", CheckConstraint(check="amount >= 0", name="balance_not_negative")),
        ops.AddConstraint(
            "Balance", CheckConstraint(check="held BETWEEN 0 AND amount", name="held_within_balance")
        ),
        ops.RunSQL(
            [
                "CREATE FUNCTION refuse_ledger_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION 'The ledger is append-only: correct an entry with another entry'; END $$",
                "CREATE TRIGGER ledger_is_append_only BEFORE UPDATE OR DELETE ON ledger_entry FOR EACH STATEMENT EXECUTE FUNCTION refuse_ledger_change()",
            ],
            reverse_sql="DROP FUNCTION refuse_ledger_change CASCADE",
        ),
    ]
