def context():
    return None
