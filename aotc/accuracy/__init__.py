"""`--max-error`: half precision for as much of a model as an accuracy budget allows."""
