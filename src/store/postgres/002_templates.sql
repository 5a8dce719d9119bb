-- The template that a sandbox runs on. Those made before there were any ran on the host's.
ALTER TABLE sandboxes ADD COLUMN template_name BYTEA NOT NULL DEFAULT 'host';
