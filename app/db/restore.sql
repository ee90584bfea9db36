-- Swaps a backup in for the live tables. Requests wait on the locks, and see all of one or all of the other.
BEGIN;
SET client_min_messages = error;

DO $$
DECLARE
    tables text := (SELECT string_agg(format('public.%I', tablename), ', ' ORDER BY tablename)
                    FROM pg_tables WHERE schemaname = 'public');
    routine regprocedure;
BEGIN
    -- Giving way sooner than the deadlock detector acts means that no request is chosen as its victim.
    SET LOCAL lock_timeout = '500ms';
    FOR attempt IN 1..120 LOOP
        BEGIN
            EXECUTE 'LOCK TABLE ' || tables;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF attempt = 120 THEN
                RAISE 'the database stayed busy for a minute. Is a backup running?';
            END IF;
        END;
    END LOOP;

    CREATE TEMP TABLE known_migration AS SELECT app, name FROM public.tortoise_migrations;
    CREATE TEMP TABLE revoked_key AS SELECT id, revoked_at FROM public.api_key WHERE revoked_at IS NOT NULL;

    EXECUTE 'DROP TABLE ' || tables;
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace
          AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e')
    LOOP
        EXECUTE 'DROP ROUTINE ' || routine;
    END LOOP;
END $$;

-- The archive's statements go here.

SET search_path = public;
DO $$
DECLARE
    fresh bigint := extract(epoch FROM clock_timestamp()) * 1000000;
BEGIN
    IF to_regclass('tortoise_migrations') IS NULL OR to_regclass('api_key') IS NULL THEN
        RAISE 'this is not a backup of Revell.';
    END IF;
    IF EXISTS (SELECT app, name FROM tortoise_migrations EXCEPT TABLE known_migration) THEN
        RAISE 'this backup comes from a newer Revell. Upgrade first.';
    END IF;

    -- Workers trust their caches by revision, so the restored rows need one that no worker has seen.
    fresh := greatest(fresh, max(revision) + 1) FROM account;
    UPDATE account SET revision = fresh, purge_revision = fresh;
    UPDATE memory SET revision = fresh;
    UPDATE api_key SET revoked_at = revoked_key.revoked_at FROM revoked_key WHERE api_key.id = revoked_key.id;
END $$;
ANALYZE;
COMMIT;
