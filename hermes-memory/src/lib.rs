//! Notes, searchable conversations and external memory for agents.
