"""What the models cannot declare: expression indexes, the tally's trigger and an unlogged table."""

from tortoise import migrations
from tortoise.migrations import operations as ops

SQL = """
CREATE UNIQUE INDEX memory_address ON memory (account_id, key, coalesce(category, ''))
    WHERE key IS NOT NULL AND state <> 'forgotten';
CREATE INDEX memory_text ON memory (account_id, hashtext(content));
CREATE INDEX memory_working ON memory (account_id, updated_at, id) WHERE type = 'working' AND state = 'live';

-- The logarithm of importance squared, halving every 30 days. Every episode fades at the same rate, so
-- their order never changes and an index can hold it.
CREATE FUNCTION salience(importance float8, occurred_at timestamptz) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2 * ln(importance + 0.05)
    + ln(2::float8) * date_part('epoch', occurred_at - timestamptz '2000-01-01 00:00+00') / (30 * 86400);
CREATE INDEX memory_salience ON memory (account_id, salience(importance, occurred_at), id)
    WHERE type = 'episodic' AND state = 'live';

-- Only forgotten and archived rows are deleted singly, and they are not counted, so there is no delete trigger.
CREATE FUNCTION keep_tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        UPDATE tally SET live = live - gone.count FROM (
            SELECT account_id, type, (created_at AT TIME ZONE 'UTC')::date AS day, count(*)
            FROM old_rows WHERE state = 'live' GROUP BY 1, 2, 3
        ) gone WHERE (tally.account_id, tally.type, tally.day) = (gone.account_id, gone.type, gone.day);
    END IF;
    INSERT INTO tally (account_id, type, day, live)
    SELECT account_id, type, (created_at AT TIME ZONE 'UTC')::date, count(*)
    FROM new_rows WHERE state = 'live' GROUP BY 1, 2, 3
    ON CONFLICT (account_id, type, day) DO UPDATE SET live = tally.live + excluded.live;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_inserts AFTER INSERT ON memory REFERENCING NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION keep_tally();
CREATE TRIGGER tally_updates AFTER UPDATE ON memory REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION keep_tally();

-- Unlogged: counting a request must not wait for the disk, and a crash may forget the counts.
CREATE UNLOGGED TABLE rate_window (
    name text PRIMARY KEY,
    hits integer NOT NULL DEFAULT 1,
    hit_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL
);
"""


class Migration(migrations.Migration):
    dependencies = [("revell", "0001_initial")]
    operations = [ops.RunSQL(SQL)]
