"""What Nova needs beside the API: how to plug a port, and word of what becomes of it."""
