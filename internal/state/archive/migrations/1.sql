CREATE TABLE archive (
  version     BIGINT NOT NULL,
  mesh_id     TEXT   NOT NULL,
  restored_ns BIGINT NOT NULL,
  copied      BIGINT NOT NULL,
  round       BIGINT NOT NULL
);
INSERT INTO archive VALUES (0, '', 0, 0, 0);

CREATE TABLE transactions (
  id                   TEXT    NOT NULL PRIMARY KEY,
  client               TEXT    NOT NULL,
  chain                TEXT    NOT NULL,
  state                TEXT    NOT NULL,
  action               TEXT    NOT NULL,
  created_ns           BIGINT  NOT NULL,
  ended_ns             BIGINT  NOT NULL,
  place                BIGINT  NOT NULL,
  ended_at             {time}  NOT NULL,
  idempotency_key      TEXT,
  hash                 TEXT,
  failure_reason       TEXT,
  total_fee_paid       {exact} NOT NULL,
  total_fee_incomplete BOOLEAN NOT NULL,
  parent_id            TEXT,
  deposit_id           TEXT,
  bank_direction       TEXT,
  bank_cents           BIGINT,
  bank_status          TEXT,
  bank_trace_number    TEXT,
  bank_return_code     TEXT,
  metadata             {json}  NOT NULL,
  settled              BOOLEAN NOT NULL,
  restored_ns          BIGINT  NOT NULL,
  revision             BIGINT  NOT NULL,
  record               {bytes} NOT NULL
);
CREATE INDEX by_creation ON transactions (created_ns, place);
CREATE INDEX by_end ON transactions (ended_ns, place);
CREATE INDEX by_state ON transactions (state, ended_ns, place) WHERE state <> 'succeeded';
CREATE INDEX by_client ON transactions (client, state, ended_ns, place);
CREATE INDEX unsettled ON transactions (id) WHERE NOT settled;

CREATE TABLE movements (
  created_ns     BIGINT NOT NULL,
  transaction_id TEXT   NOT NULL,
  step           BIGINT NOT NULL,
  action         TEXT   NOT NULL,
  token          TEXT,
  from_account   TEXT,
  to_account     TEXT,
  amount         {exact},
  base_units     {exact},
  value_wei      {exact},
  PRIMARY KEY (created_ns, transaction_id, step)
) {clustered};

CREATE TABLE fees (
  created_ns     BIGINT  NOT NULL,
  transaction_id TEXT    NOT NULL,
  attempt        BIGINT  NOT NULL,
  hash           TEXT    NOT NULL,
  signer         TEXT    NOT NULL,
  block_number   BIGINT  NOT NULL,
  fee_paid       {exact} NOT NULL,
  PRIMARY KEY (created_ns, transaction_id, attempt)
) {clustered};

CREATE TABLE aliases (
  id     TEXT    NOT NULL PRIMARY KEY,
  record {bytes} NOT NULL
);

CREATE TABLE terms (
  term       BIGINT NOT NULL,
  created_ns BIGINT NOT NULL,
  place      BIGINT NOT NULL,
  PRIMARY KEY (term, created_ns, place)
) {clustered};
