"""Fills a listener's seats, and fails unless one more caller waits until a seat is free.

usage: crowd.py ADDRESS SEATS, where ADDRESS is a socket's path or a URL on loopback
"""

import select
import socket
import sys
from urllib.parse import urlsplit

address, seats = sys.argv[1], int(sys.argv[2])


def connect():
    if address.startswith("/"):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        return connection
    return socket.create_connection(("127.0.0.1", urlsplit(address).port))


def is_answered(connection, seconds):
    return bool(select.select([connection], [], [], seconds)[0])


idle = [connect() for _ in range(seats)]
last = connect()
last.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
# An idle caller that was sent away has left a seat.
if is_answered(last, 0.5) and not any(is_answered(own, 0) for own in idle):
    sys.exit("one caller too many was served")
idle[0].close()
if not is_answered(last, 60):
    sys.exit("a caller was not served once a seat was free")
