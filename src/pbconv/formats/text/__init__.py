"""Protobuf's text format. It is read by turning it into wire bytes, which protobuf then parses."""
