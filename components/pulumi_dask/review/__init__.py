"""From a preview's engine events to a Markdown comment. Nothing here runs Pulumi or reads a cluster."""
