//! The PostgreSQL pool, migrations and leases that the Hermes stores share.
