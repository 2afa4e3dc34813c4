"""Key files other than the default one, which Skiff does not make."""

import secrets


def new_key(path, mode=0o600):
    path.write_text(secrets.token_hex(32) + "\n")
    path.chmod(mode)
    return path
