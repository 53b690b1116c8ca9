"""The routes under /api, one file a job."""
