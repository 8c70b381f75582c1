//! Reading, checking, comparing and describing rule files.
