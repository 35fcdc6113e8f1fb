-- Made by release 0.1.0 (commit 9cb8cfb), and saved with pg_dump --no-owner --inserts.
-- The open holds' expiry was moved to 2126 first.
CREATE TYPE public.order_status AS ENUM (
    'held',
    'confirmed',
    'cancelled',
    'expired'
);
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.events (
    id uuid NOT NULL,
    name text NOT NULL,
    capacity bigint NOT NULL,
    remaining bigint NOT NULL,
    sold bigint DEFAULT 0 NOT NULL,
    held bigint DEFAULT 0 NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    strategy text NOT NULL,
    max_per_buyer bigint,
    hold_seconds bigint NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.job_runs (
    job text NOT NULL,
    tick timestamp with time zone NOT NULL,
    instance text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    finished_at timestamp with time zone,
    succeeded boolean,
    result text
);
CREATE TABLE public.jobs (
    name text NOT NULL,
    pinned_to text,
    paused boolean DEFAULT false NOT NULL,
    last_tick timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.locks (
    name text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL,
    holds integer NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE public.orders (
    event_id uuid NOT NULL,
    id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    quantity bigint NOT NULL,
    status public.order_status NOT NULL,
    buyer text NOT NULL,
    idempotency_key text
);
INSERT INTO public._sqlx_migrations VALUES (1, 'locks', '2027-01-02 12:59:10.66534+00', true, '\x7801a89493249b2976cc99aa5bc4409a26d8ae319d6384991ce275c95be9cb49c7240f80a19f420fd0f8012324a3417d', 6214912);
INSERT INTO public._sqlx_migrations VALUES (2, 'sales', '2027-01-02 12:59:10.672329+00', true, '\xb9bd8126ad796f58b89b7e85c53b067a3e470a1294b8181514f40db240e41212c273ed63899e35908011792c4aa98792', 14062845);
INSERT INTO public._sqlx_migrations VALUES (3, 'jobs', '2027-01-02 12:59:10.687224+00', true, '\x5e671a51b0ce3720546e324bcd068cb6f0456a6c1677528ad50fc9d24c5670e6f7f12acf82fc93b601aebdc4b73b130f', 8050878);
INSERT INTO public.events VALUES ('01a2d67b-9279-71b7-b7c0-952a3ac280ec', 'Noël''s concert (db-lock)', 20, 13, 4, 3, 11, 6, 'db-lock', 6, 600);
INSERT INTO public.events VALUES ('01a2d67b-9226-72e8-bbbc-7fa0088b1f56', 'Noël''s concert (atomic)', 20, 13, 4, 3, 11, 0, 'atomic', NULL, 600);
INSERT INTO public.events VALUES ('01a2d67b-91c7-7774-9100-8e6f033622b7', 'Noël''s concert (row-lock)', 20, 13, 4, 3, 11, 0, 'row-lock', NULL, 600);
INSERT INTO public.events VALUES ('01a2d67b-9165-7471-8999-6ab31c72164c', 'Noël''s concert (batch)', 20, 13, 4, 3, 11, 0, 'batch', 4, 600);
INSERT INTO public.events VALUES ('01a2d67b-92db-75d7-9bce-7f6cfe9268a7', 'Oversold', 1, 0, 2, 0, 2, 0, 'none', NULL, 600);
INSERT INTO public.events VALUES ('01a2d67b-98ed-7410-a0ee-5d33b32b161c', 'Unsold', 5, 5, 0, 0, 0, 0, 'batch', NULL, 600);
INSERT INTO public.job_runs VALUES ('expire-holds', '2027-01-02 12:59:11+00', 'instance-1', '2027-01-02 12:59:11.003999+00', '2027-01-02 12:59:11.01629+00', true, 'expired 0 holds');
INSERT INTO public.job_runs VALUES ('expire-holds', '2027-01-02 12:59:12+00', 'instance-1', '2027-01-02 12:59:12.001219+00', '2027-01-02 12:59:12.001847+00', true, 'expired 0 holds');
INSERT INTO public.job_runs VALUES ('expire-holds', '2027-01-02 12:59:13+00', 'instance-1', '2027-01-02 12:59:13.001773+00', '2027-01-02 12:59:13.506407+00', true, 'expired 4 holds');
INSERT INTO public.job_runs VALUES ('expire-holds', '2027-01-02 12:59:14+00', 'instance-1', '2027-01-02 12:59:14.001072+00', '2027-01-02 12:59:14.001897+00', true, 'expired 0 holds');
INSERT INTO public.job_runs VALUES ('expire-holds', '2027-01-02 12:59:15+00', 'instance-1', '2027-01-02 12:59:15.001813+00', '2027-01-02 12:59:15.004007+00', true, 'expired 0 holds');
INSERT INTO public.job_runs VALUES ('prewarm-stock', '2027-01-02 12:59:15+00', 'instance-1', '2027-01-02 12:59:15.010362+00', '2027-01-02 12:59:15.011121+00', true, 'nothing to do: REDIS_URL is not set');
INSERT INTO public.job_runs VALUES ('expire-holds', '2027-01-02 12:59:16+00', 'instance-1', '2027-01-02 12:59:16.003749+00', '2027-01-02 12:59:16.005339+00', true, 'expired 0 holds');
INSERT INTO public.jobs VALUES ('expire-holds', NULL, false, '2027-01-02 12:59:16+00');
INSERT INTO public.jobs VALUES ('prewarm-stock', 'instance-2', true, '2027-01-02 12:59:15+00');
INSERT INTO public.orders VALUES ('01a2d67b-9165-7471-8999-6ab31c72164c', 'c7b224c3-3480-8064-9f73-4e07818867d2', '2027-01-02 12:59:12.116856+00', NULL, 2, 'confirmed', 'ana', 'first');
INSERT INTO public.orders VALUES ('01a2d67b-9165-7471-8999-6ab31c72164c', '3ecbbf1a-3bee-8fe7-be97-4b17f8e7b4ce', '2027-01-02 12:59:12.119918+00', NULL, 1, 'confirmed', 'Zoë O''Neil', NULL);
INSERT INTO public.orders VALUES ('01a2d67b-9165-7471-8999-6ab31c72164c', 'c1abdcac-c717-893a-91c0-536f942e4281', '2027-01-02 12:59:12.121481+00', '2126-01-01 00:00:00+00', 3, 'held', 'ben', 'open');
INSERT INTO public.orders VALUES ('01a2d67b-9165-7471-8999-6ab31c72164c', 'b066149e-93c3-8f9a-8901-31511fc52769', '2027-01-02 12:59:12.165252+00', '2027-01-02 13:09:12.165252+00', 1, 'confirmed', 'cy', 'confirmed');
INSERT INTO public.orders VALUES ('01a2d67b-9165-7471-8999-6ab31c72164c', 'c7b224c3-3480-8064-afd4-f3125c946267', '2027-01-02 12:59:12.177616+00', NULL, 1, 'cancelled', 'ana', 'cancelled');
INSERT INTO public.orders VALUES ('01a2d67b-91c7-7774-9100-8e6f033622b7', '9462da7d-5ca9-8a24-8efa-af5869641747', '2027-01-02 12:59:12.212906+00', NULL, 2, 'confirmed', 'ana', 'first');
INSERT INTO public.orders VALUES ('01a2d67b-91c7-7774-9100-8e6f033622b7', '5201917a-6405-8cbd-be8f-d555c045ab0f', '2027-01-02 12:59:12.215625+00', NULL, 1, 'confirmed', 'Zoë O''Neil', NULL);
INSERT INTO public.orders VALUES ('01a2d67b-91c7-7774-9100-8e6f033622b7', '3bcf2519-2aa2-8eb2-8aed-1ed96c74dbfd', '2027-01-02 12:59:12.217319+00', '2126-01-01 00:00:00+00', 3, 'held', 'ben', 'open');
INSERT INTO public.orders VALUES ('01a2d67b-91c7-7774-9100-8e6f033622b7', 'd9d951c8-f6d5-80e2-875d-a902d856a0e6', '2027-01-02 12:59:12.26366+00', '2027-01-02 13:09:12.26366+00', 1, 'confirmed', 'cy', 'confirmed');
INSERT INTO public.orders VALUES ('01a2d67b-91c7-7774-9100-8e6f033622b7', '9462da7d-5ca9-8a24-a892-295a057db931', '2027-01-02 12:59:12.27102+00', NULL, 1, 'cancelled', 'ana', 'cancelled');
INSERT INTO public.orders VALUES ('01a2d67b-9226-72e8-bbbc-7fa0088b1f56', '78d5d29a-9089-8d06-b5a5-c30419779e15', '2027-01-02 12:59:12.300718+00', NULL, 2, 'confirmed', 'ana', 'first');
INSERT INTO public.orders VALUES ('01a2d67b-9226-72e8-bbbc-7fa0088b1f56', '592ceaa1-de7f-883a-af13-fa7d9834b369', '2027-01-02 12:59:12.302925+00', NULL, 1, 'confirmed', 'Zoë O''Neil', NULL);
INSERT INTO public.orders VALUES ('01a2d67b-9226-72e8-bbbc-7fa0088b1f56', 'd26651ab-350f-8146-a94c-855400087f2e', '2027-01-02 12:59:12.306565+00', '2126-01-01 00:00:00+00', 3, 'held', 'ben', 'open');
INSERT INTO public.orders VALUES ('01a2d67b-9226-72e8-bbbc-7fa0088b1f56', '6350aee4-6953-8a74-9d2e-af46b98be067', '2027-01-02 12:59:12.345055+00', '2027-01-02 13:09:12.345055+00', 1, 'confirmed', 'cy', 'confirmed');
INSERT INTO public.orders VALUES ('01a2d67b-9226-72e8-bbbc-7fa0088b1f56', '78d5d29a-9089-8d06-9752-6c398c9fe8a8', '2027-01-02 12:59:12.358234+00', NULL, 1, 'cancelled', 'ana', 'cancelled');
INSERT INTO public.orders VALUES ('01a2d67b-9279-71b7-b7c0-952a3ac280ec', '505f4a35-bc1c-88c6-9c65-50a3262e0e7f', '2027-01-02 12:59:12.385221+00', NULL, 2, 'confirmed', 'ana', 'first');
INSERT INTO public.orders VALUES ('01a2d67b-9279-71b7-b7c0-952a3ac280ec', '2820c9f7-037c-8abe-b7bd-6277adcdd3c3', '2027-01-02 12:59:12.391314+00', NULL, 1, 'confirmed', 'Zoë O''Neil', NULL);
INSERT INTO public.orders VALUES ('01a2d67b-9279-71b7-b7c0-952a3ac280ec', '678a5cef-e0be-812e-8d9a-dd9a91f58d0f', '2027-01-02 12:59:12.396259+00', '2126-01-01 00:00:00+00', 3, 'held', 'ben', 'open');
INSERT INTO public.orders VALUES ('01a2d67b-9279-71b7-b7c0-952a3ac280ec', 'a2bdc6ef-1943-8658-91ea-ad736b5956f2', '2027-01-02 12:59:12.444814+00', '2027-01-02 13:09:12.444814+00', 1, 'confirmed', 'cy', 'confirmed');
INSERT INTO public.orders VALUES ('01a2d67b-9279-71b7-b7c0-952a3ac280ec', '505f4a35-bc1c-88c6-b392-d6b5fa30b570', '2027-01-02 12:59:12.454122+00', NULL, 1, 'cancelled', 'ana', 'cancelled');
INSERT INTO public.orders VALUES ('01a2d67b-9165-7471-8999-6ab31c72164c', '2a8c233b-e957-843c-acb1-64b471ffd234', '2027-01-02 12:59:12.192573+00', '2027-01-02 12:59:13.192573+00', 2, 'expired', 'di', 'expired');
INSERT INTO public.orders VALUES ('01a2d67b-91c7-7774-9100-8e6f033622b7', '38f4348d-6510-8fbf-b0d2-1041088dc102', '2027-01-02 12:59:12.282524+00', '2027-01-02 12:59:13.282524+00', 2, 'expired', 'di', 'expired');
INSERT INTO public.orders VALUES ('01a2d67b-9226-72e8-bbbc-7fa0088b1f56', 'fb54aed8-73e3-8572-b5bd-28939e86a147', '2027-01-02 12:59:12.370091+00', '2027-01-02 12:59:13.370091+00', 2, 'expired', 'di', 'expired');
INSERT INTO public.orders VALUES ('01a2d67b-9279-71b7-b7c0-952a3ac280ec', '99050d97-7d51-8c61-b5ec-2f239e44a018', '2027-01-02 12:59:12.464173+00', '2027-01-02 12:59:13.464173+00', 2, 'expired', 'di', 'expired');
INSERT INTO public.orders VALUES ('01a2d67b-92db-75d7-9bce-7f6cfe9268a7', 'fe45267a-d473-8b7e-b932-4f57b3d2d033', '2027-01-02 12:59:12.986742+00', NULL, 1, 'confirmed', 'ana', 'race');
INSERT INTO public.orders VALUES ('01a2d67b-92db-75d7-9bce-7f6cfe9268a7', '0c9bd829-34fc-861f-8357-2e78d629b47c', '2027-01-02 12:59:12.996469+00', NULL, 1, 'confirmed', 'ben', 'race');
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.job_runs
    ADD CONSTRAINT job_runs_pkey PRIMARY KEY (job, tick);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.locks
    ADD CONSTRAINT locks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (event_id, id);
CREATE INDEX gated_events ON public.events USING btree (id) WHERE (strategy = 'redis-gate'::text);
CREATE INDEX open_holds ON public.orders USING btree (expires_at) WHERE (status = 'held'::public.order_status);
