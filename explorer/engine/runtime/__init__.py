"""Devices, their arithmetic and their memory."""
