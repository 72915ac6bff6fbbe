"""Checks on many machines. Temporal queues them, retries them and notices dead workers.

The server's side starts at `fleet`, a worker's at `worker`. A runner on one machine imports none of this.
"""
